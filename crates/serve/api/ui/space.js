// What takes the space, and which watchers are behind. One call gives both.

import { call, decodeKey, reasonOf } from "./api.js";
import { byId, bytes, clientName, count, html, number, onButton, render, svg, table } from "./dom.js";
import { keyButton, lookUp } from "./history.js";

const MOST_ROWS = 9;
// Each reads the whole index.
const INTERVAL_MS = 15000;

// The groups that have been opened, the innermost last.
const opened = [];
let [due, calls] = [0, 0];

const sizeOf = (group) => number(group.bytes) + number(group.history_bytes);

function showGroups({ groups = [], other_bytes: otherBytes }) {
  const [rows, rest] = [groups.slice(0, MOST_ROWS), groups.slice(MOST_ROWS)];
  const sum = (field) => rest.reduce((total, group) => total + number(group[field]), 0);
  if (rest.length) rows.push({ group: "(the rest)", keys: sum("keys"), bytes: sum("bytes"), history_bytes: sum("history_bytes") });
  if (otherBytes && rows.length) rows.push({ group: "(overhead)", bytes: otherBytes, isOverhead: true });
  const largest = Math.max(...rows.map(sizeOf));
  const share = (group) => {
    const name = group.prefix ? html("button", { class: "key", type: "button", value: group.prefix }, group.group) : group.group;
    const history = group.history_bytes ? ` + ${bytes(group.history_bytes)}` : "";
    const figures = `${group.isOverhead ? "" : `${count(group.keys)} · `}${bytes(group.bytes)}${history}`;
    const part = (style, size) => svg("rect", { class: style, width: `${(100 * size) / largest}%`, height: "100%" });
    const bar = svg("svg", { "aria-hidden": true }, part("write", sizeOf(group)), part("read", number(group.bytes)));
    return html("div", { class: "share" }, html("span", {}, name), html("span", { class: "quiet" }, figures), bar);
  };
  const total = rows.reduce((all, group) => all + sizeOf(group), 0);
  return [...rows.map(share), html("p", { class: "quiet" }, rows.length ? `${bytes(total)} in all` : "No keys.")];
}

function show(...parts) {
  const back = () => html("p", {}, html("button", { type: "button", value: "" }, "Back"), ` ${decodeKey(opened.at(-1))}`);
  render(byId("space"), ...(opened.length ? [back()] : []), ...parts);
}

export async function refreshSpace() {
  if (Date.now() < due) return;
  due = Date.now() + INTERVAL_MS;
  const turn = ++calls;
  const usage = await call("Usage", { prefix: opened.at(-1) }).catch((error) => ({ error }));
  if (turn !== calls) return;
  if (usage.error) {
    const failure = () => html("p", { class: "bad" }, reasonOf(usage.error));
    render(byId("watchers"), failure());
    return show(failure());
  }
  show(...showGroups(usage));
  const row = (it) => [keyButton(it.keys), clientName(it.client), count(it.behind_revisions)];
  render(byId("watchers"), table(["Keys", "Client", " Revisions"], (usage.watchers ?? []).slice(0, 5).map(row), "None."));
}

onButton(byId("watchers"), lookUp);
onButton(byId("space"), (prefix) => {
  if (prefix) opened.push(prefix);
  else opened.pop();
  due = 0;
  show(html("p", { class: "quiet" }, "Measuring…"));
  refreshSpace();
});
