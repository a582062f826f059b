// The latest requests.

import { byId, clientName, html, millis, number, onButton, render, renderText, table, time } from "./dom.js";
import { keyButton, lookUp } from "./history.js";

const MOST_ROWS = 10;
const list = byId("requests");
let [latest, isPaused, isUnderMouse] = [[], false, false];

// Rows must not move under the mouse, the keyboard's focus or a selection. A touch leaves no pointer behind.
function reasonToPause() {
  if (isPaused) return "Paused";
  const selection = getSelection();
  if (!selection.isCollapsed && list.contains(selection.anchorNode)) return "Paused for the selection";
  if (list.querySelector(":focus-visible")) return "Paused for the keyboard";
  return isUnderMouse ? "Paused under the mouse" : "";
}

function row(it) {
  const style = it.error ? "failed" : it.is_write ? "write" : "read";
  return [
    time(number(it.unix_us) / 1000),
    html("span", { class: style }, it.error ? `${it.method}: ${it.error.replace(/^etcdserver: /, "")}` : it.method),
    keyButton(it.keys?.[0]),
    it.client?.user ?? it.client?.certificate ?? clientName(it.client),
    it.is_forwarded ? `${it.member} → ${it.leader}` : it.member,
    millis(number(it.receive_us) + number(it.quorum_us) + number(it.local_us)),
  ];
}

export function showRequests(requests) {
  latest = [...requests.slice(-MOST_ROWS).reverse(), ...latest].slice(0, MOST_ROWS);
  const reason = reasonToPause();
  renderText(byId("paused"), reason);
  if (!reason) render(list, table(["When", "Call", "Key", "Client", "Way", " Took"], latest.map(row), "None yet."));
}

onButton(list, lookUp);
list.onpointerenter = list.onpointerleave = ({ type, pointerType }) => {
  isUnderMouse = type === "pointerenter" && pointerType === "mouse";
  showRequests([]);
};
byId("pause").onclick = ({ target }) => {
  isPaused = !isPaused;
  renderText(target, isPaused ? "Go on" : "Pause");
  showRequests([]);
};
