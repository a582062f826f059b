// What concerns keys: the latest requests, space, slow watchers, and one key's history.

import { call, decodeKey, encodeKey } from "./api.js";
import { byId, bytes, clientName, count, html, millis, number, table, time } from "./dom.js";

const MOST_ROWS = 10;
let latest = [];

function keyButton(span) {
  if (!span) return "–";
  if (span.range_end) return `${decodeKey(span.key)}…`;
  const button = html("button", { class: "key", type: "button" }, decodeKey(span.key));
  button.onclick = () => {
    byId("lookup").key.value = decodeKey(span.key);
    showHistory(span.key);
  };
  return button;
}

export function showRequests(requests) {
  latest = [...requests.slice(-MOST_ROWS).reverse(), ...latest].slice(0, MOST_ROWS);
  // Rows must not move under the pointer.
  if (byId("requests").matches(":hover")) return;
  const row = (it) => [
    time(number(it.unix_us) / 1000),
    html("span", { class: it.error ? "failed" : it.is_write ? "write" : "read", title: it.error ?? "" }, it.method),
    keyButton(it.keys?.[0]),
    it.client?.user ?? it.client?.certificate ?? clientName(it.client),
    it.is_forwarded ? `${it.member} → ${it.leader}` : it.member,
    millis(number(it.receive_us) + number(it.quorum_us) + number(it.local_us)),
  ];
  byId("requests").replaceChildren(table(["When", "Call", "Key", "Client", "Way", " Took"], latest.map(row), "None yet."));
}

export function showUsage({ groups = [], watchers = [] }) {
  const largest = Math.max(...groups.map((group) => number(group.bytes)));
  const share = (group) => {
    const bar = html("i");
    bar.style.width = `${(100 * number(group.bytes)) / largest}%`;
    const size = html("span", { class: "quiet" }, `${count(group.keys)} · ${bytes(group.bytes)}`);
    return html("div", { class: "share" }, html("span", {}, group.group), size, bar);
  };
  const shares = groups.slice(0, MOST_ROWS - 1).map(share);
  byId("space").replaceChildren(...(shares.length ? shares : [html("p", { class: "quiet" }, "No keys.")]));
  const rows = watchers.slice(0, 5).map((it) => [keyButton(it.keys), clientName(it.client), count(it.behind_revisions)]);
  byId("watchers").replaceChildren(table(["Keys", "Client", " Revisions"], rows, "None."));
}

async function showHistory(key) {
  const change = (it) => ({ 0: it.leader && !it.member ? "expire" : "delete", 1: "create" })[number(it.version)] ?? "update";
  const row = (it) => [
    count(it.revision),
    it.unix_ms ? time(it.unix_ms) : "–",
    change(it),
    it.version ? bytes(it.value_bytes) : "–",
    clientName(it.client),
    it.member ?? "–",
    it.leader ?? "–",
  ];
  try {
    const { rows = [], more } = await call("History", { key });
    byId("history").replaceChildren(
      table([" Revision", "When", "Change", " Size", "Client", "Member", "Leader"], rows.map(row), "It has no kept revision."),
      html("p", { class: "quiet" }, more ? "quorate history shows the older ones." : ""),
    );
  } catch (error) {
    byId("history").replaceChildren(html("p", { class: "bad" }, error.message));
  }
}

byId("lookup").onsubmit = (event) => {
  event.preventDefault();
  showHistory(encodeKey(event.target.key.value));
};
