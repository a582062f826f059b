// One key's history.

import { call, decodeKey, encodeKey, reasonOf } from "./api.js";
import { byId, bytes, clientName, count, html, number, render, table, time } from "./dom.js";

let lookups = 0;

// For a list that has called `onButton` with `lookUp`.
export function keyButton(span) {
  if (!span) return "–";
  if (span.range_end) return `${decodeKey(span.key)}…`;
  return html("button", { class: "key", type: "button", value: span.key ?? "" }, decodeKey(span.key));
}

function row(it) {
  const change = { 0: it.leader && !it.member ? "expire" : "delete", 1: "create" }[number(it.version)] ?? "update";
  const [when, size] = [it.unix_ms ? time(it.unix_ms) : "–", it.version ? bytes(it.value_bytes) : "–"];
  return [count(it.revision), when, change, size, clientName(it.client), it.member ?? "–", it.leader ?? "–"];
}

async function describe(key) {
  const { rows = [], more, compacted_revision: compacted } = await call("History", { key });
  const older = compacted ? `What came before revision ${count(compacted)} has been compacted.` : "";
  return [
    table([" Revision", "When", "Change", " Size", "Client", "Member", "Leader"], rows.map(row), "It has no kept revision."),
    html("p", { class: "quiet" }, more ? "quorate history shows the older ones." : older),
  ];
}

export async function lookUp(key) {
  const lookup = ++lookups;
  byId("lookup").key.value = decodeKey(key);
  render(byId("history"), html("p", { class: "quiet" }, "Looking it up…"));
  const shown = await describe(key).catch((error) => [html("p", { class: "bad" }, reasonOf(error))]);
  if (lookup === lookups) render(byId("history"), ...shown);
}

byId("lookup").onsubmit = (event) => {
  event.preventDefault();
  lookUp(encodeKey(event.target.key.value));
};
