// The last minutes, for as long as the page has been open.

import { byId, bytes, count, html, millis, number, render, svg } from "./dom.js";

const KEPT = 300;
const charts = [
  { title: "Calls/s", style: "read", format: count, values: [] },
  { title: "Revisions/s", style: "write", format: count, values: [] },
  { title: "Slowest disk sync", style: "warn", format: millis, values: [] },
  { title: "Size", style: "good", format: bytes, values: [] },
];
let last;

function draw({ title, style, format, values }) {
  const top = Math.max(...values) * 1.1 || 1;
  const points = values.map((value, at) => `${at},${100 - (98 * value) / top - 1}`).join(" ");
  const end = Math.max(1, values.length - 1);
  const plot = svg(
    "svg",
    { class: style, viewBox: `0 0 ${end} 100`, preserveAspectRatio: "none", "aria-hidden": true },
    svg("polygon", { points: `0,100 ${points} ${values.length - 1},100` }),
    svg("polyline", { points }),
  );
  const attributes = { class: "card chart", title: `At most ${format(Math.max(...values))}` };
  return html("div", attributes, html("h2", {}, title), html("p", {}, format(values.at(-1))), plot);
}

export function extendCharts({ report, members = [] }) {
  const all = (field) => members.map((member) => number(member.vitals?.[field]));
  const now = { at: performance.now(), revision: number(report.revision) };
  const latest = [
    all("calls_per_second").reduce((sum, rate) => sum + rate, 0),
    last ? (1000 * Math.max(0, now.revision - last.revision)) / (now.at - last.at) : 0,
    Math.max(0, ...all("median_sync_us")),
    Math.max(0, ...all("stored_bytes")),
  ];
  last = now;
  for (const [at, chart] of charts.entries()) chart.values = [...chart.values.slice(1 - KEPT), latest[at]];
  render(byId("charts"), ...charts.map(draw));
}
