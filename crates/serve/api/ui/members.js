// The members and their elections.

import { byId, bytes, count, html, millis, number, render, table, time } from "./dom.js";

const ROLE_STYLES = { leader: "good", follower: "read", learner: "quiet", "catching up": "warn" };

export const styleOf = (member) => ROLE_STYLES[member.role] ?? "bad";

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
  render(byId("members"), table(headings, members.map(row), "None yet."));
}

export function showElections(members) {
  const all = members.flatMap((member) => member.vitals?.elections ?? []);
  // Each term once, as the first member saw it.
  all.sort((one, other) => number(other.unix_ms) - number(one.unix_ms));
  const terms = [...new Map(all.map((it) => [it.term, it])).values()].sort((one, other) => number(other.term) - number(one.term));
  const name = (id) => members.find((member) => member.id === id)?.name ?? BigInt(id).toString(16);
  const rows = terms.slice(0, 6).map((it) => [time(it.unix_ms), name(it.leader), count(it.term)]);
  render(byId("elections"), table(["When", "Leader", " Term"], rows, "None since the members started."));
}
