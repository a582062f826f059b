// The header, the members and their elections.

import { byId, bytes, count, html, millis, number, table, time } from "./dom.js";

const ROLE_STYLES = { leader: "good", follower: "read", learner: "quiet", "catching up": "warn" };

export const styleOf = (member) => ROLE_STYLES[member.role] ?? "bad";

export function showHealth(text, style) {
  byId("health").textContent = text;
  byId("health").className = `pill ${style}`;
  document.title = `${text} · quorate`;
}

export function showNotices(notices) {
  byId("notices").replaceChildren(...notices.map((notice) => html("li", {}, notice)));
}

export function showHeader({ report, members = [], alarms = [], tolerated_failures: spare = 0, keys, asked }) {
  const isWhole = alarms.length === 0 && members.every((member) => !["bad", "warn"].includes(styleOf(member)));
  const margin = spare > 0 ? `${spare} more can fail` : "no member can fail";
  if (report.duties) showHealth(`${isWhole ? "Healthy" : "Degraded"}, ${margin}`, isWhole ? "good" : "warn");
  else showHealth("No leader", "bad");

  const copies = Object.entries(report.duties ?? {});
  const lag = (copy) => {
    const behind = Math.max(0, number(copy.wanted_revision) - number(copy.copied_revision));
    return copy.problem ? "failing" : `${count(behind)} behind`;
  };
  const facts = [
    ["Cluster", BigInt(report.standing?.cluster_id ?? 0).toString(16)],
    ["Role", (report.standing?.role ?? "primary").toLowerCase()],
    ["Revision", count(report.revision)],
    ["Keys", count(keys)],
    ...copies.map(([kind, copy]) => [kind === "backup" ? "Backup" : "Standby", lag(copy)]),
    ["Seen from", asked],
  ];
  byId("facts").replaceChildren(...facts.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
  showNotices([
    ...alarms.map((alarm) => `The alarm ${alarm} stops writes.`),
    ...copies.filter(([, copy]) => copy.problem).map(([kind, copy]) => `The ${kind} is failing: ${copy.problem}`),
    ...members.filter((member) => !member.vitals).map((member) => `${member.name} does not answer; quorate doctor says why.`),
  ]);
}

export function showMembers(members) {
  const newest = Math.max(...members.map((member) => number(member.vitals?.revision)));
  const headings = ["Name", "Role", " Behind", " Size", " Free", " Disk sync", " To leader", " Calls/s", " Watches", "Certificates until", "Version"];
  const row = (member) => {
    const { vitals } = member;
    const start = [member.name, html("span", { class: styleOf(member) }, member.role)];
    if (!vitals) return [...start, ...headings.slice(2).map(() => "–")];
    const toLeader = vitals.peers?.find((peer) => peer.member === vitals.leader)?.round_trip_us;
    const expiry = Math.min(...(vitals.certificates ?? []).map((it) => number(it.unix_seconds)));
    return [
      ...start,
      count(newest - number(vitals.revision)),
      bytes(vitals.stored_bytes),
      bytes(Math.max(0, number(vitals.capacity_bytes) - number(vitals.stored_bytes))),
      millis(vitals.median_sync_us),
      toLeader ? millis(toLeader) : "–",
      count(vitals.calls_per_second),
      count(vitals.watchers),
      Number.isFinite(expiry) ? new Date(expiry * 1000).toLocaleDateString("sv") : "–",
      vitals.version,
    ];
  };
  byId("members").replaceChildren(table(headings, members.map(row), "None yet."));
}

export function showElections(members) {
  const all = members.flatMap((member) => member.vitals?.elections ?? []);
  // Each term once, as the first member saw it.
  all.sort((one, other) => number(other.unix_ms) - number(one.unix_ms));
  const terms = [...new Map(all.map((it) => [it.term, it])).values()].sort((one, other) => number(other.term) - number(one.term));
  const name = (id) => members.find((member) => member.id === id)?.name ?? BigInt(id).toString(16);
  const rows = terms.slice(0, 6).map((it) => [time(it.unix_ms), name(it.leader), count(it.term)]);
  byId("elections").replaceChildren(table(["When", "Leader", " Term"], rows, "None since the members started."));
}
