// The picture: clients on the left, followers in the middle and the leader on the right, with a dot for each request.

import { byId, count, svg } from "./dom.js";
import { styleOf } from "./members.js";

const [WIDTH, BOX_WIDTH, BOX_HEIGHT, ROW] = [860, 220, 46, 62];
const MOST_CLIENTS = 7;
const MOST_DOTS = 40;
const LONGEST_LABEL = 23;
const REMEMBERED_MS = 30000;
const HOP_MS = 550;

const [lines, dots, boxes] = [svg("g"), svg("g"), svg("g")];
byId("flow").append(lines, dots, boxes);

// Users other than root are not given the list of clients, and know those whose requests they may see.
const seen = new Map();
let places = new Map();
// A member and its replacement share a name, and requests belong to the one that answers.
let idsByName = new Map();

const hostOf = (address = "") => address.replace(/:\d+$/, "").replace(/^\[|\]$/g, "");
const clientId = (host = "", certificate = "") => JSON.stringify([host, certificate]);
const shorten = (text) => (text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL - 1)}…` : text);

function gatherClients(members) {
  const clients = new Map();
  const add = (memberId, { host, certificate, users = [], calls_per_second: rate = 0 }) => {
    const id = clientId(host, certificate);
    const client = clients.get(id) ?? { id, host: host || "unix", name: certificate ?? users.join(", "), rate: 0, members: new Set() };
    client.rate += rate;
    client.members.add(memberId);
    clients.set(id, client);
  };
  for (const member of members) for (const client of member.vitals?.clients ?? []) add(member.id, client);
  for (const [key, sighting] of seen) {
    if (Date.now() - sighting.at > REMEMBERED_MS) seen.delete(key);
    else add(idsByName.get(sighting.member), sighting);
  }
  const busiest = [...clients.values()].sort((one, other) => other.rate - one.rate).slice(0, MOST_CLIENTS);
  // By name, so that they keep their places.
  return busiest.sort((one, other) => one.id.localeCompare(other.id));
}

function curve(from, to) {
  const [start, middle] = [from.x + BOX_WIDTH, (from.x + BOX_WIDTH + to.x) / 2];
  return `${start} ${from.y} C ${middle} ${from.y} ${middle} ${to.y} ${to.x} ${to.y}`;
}

function box(id, style, name, detail) {
  const { x, y } = places.get(id);
  return svg(
    "g",
    { class: style, transform: `translate(${x} ${y - BOX_HEIGHT / 2})` },
    svg("title", {}, name),
    svg("rect", { width: BOX_WIDTH, height: BOX_HEIGHT, rx: 9 }),
    svg("text", { x: 12, y: 19 }, shorten(name)),
    svg("text", { x: 12, y: 36 }, detail),
  );
}

export function drawFlow(members) {
  idsByName = new Map(members.filter((member) => member.vitals).map((member) => [member.name, member.id]));
  const clients = gatherClients(members);
  const leader = members.find((member) => member.role === "leader");
  const others = members.filter((member) => member !== leader);
  // The middle stays free for the lines from clients to the leader.
  const middle = others.map((member) => member.id).toSpliced(Math.ceil(others.length / 2), 0, null);
  const height = ROW * Math.max(4.5, clients.length, middle.length);
  places = new Map();
  [clients.map((client) => client.id), middle, [leader?.id]].forEach((column, at) => {
    const x = 1 + (at * (WIDTH - BOX_WIDTH - 2)) / 2;
    for (const [row, id] of column.entries()) places.set(id, { x, y: (height * (row + 0.5)) / column.length });
  });
  const line = (from, to, style = "") => svg("path", { class: style, d: `M ${curve(places.get(from), places.get(to))}` });
  lines.replaceChildren(
    ...clients.flatMap((client) => [...client.members].filter(Boolean).map((id) => line(client.id, id))),
    ...(leader ? others.map((member) => line(member.id, leader.id, member.vitals ? "" : "broken")) : []),
  );
  const rate = (perSecond) => (perSecond ? ` · ${count(perSecond)}/s` : "");
  boxes.replaceChildren(
    ...clients.map((it) => box(it.id, "client", it.name || it.host, `${it.name ? it.host : "client"}${rate(it.rate)}`)),
    ...members.map((it) => box(it.id, `${styleOf(it)} ${it.role}`, it.name, it.role + rate(it.vitals?.calls_per_second))),
  );
  byId("flow").setAttribute("viewBox", `0 0 ${WIDTH} ${height}`);
}

// Spreads a sample of the requests over `spanMs`.
export function showFlow(requests, spanMs) {
  const isStill = matchMedia("(prefers-reduced-motion: reduce)").matches;
  requests.forEach((request, at) => {
    const [host, certificate] = [hostOf(request.client?.address), request.client?.certificate];
    const { member } = request;
    const users = [request.client?.user].filter(Boolean);
    seen.set(JSON.stringify([host, certificate, member]), { host, certificate, users, member, at: Date.now() });
    const names = request.is_forwarded ? [member, request.leader] : [member];
    const stops = [clientId(host, certificate), ...names.map((name) => idsByName.get(name))];
    const route = stops.filter(Boolean).map((id) => places.get(id)).filter(Boolean);
    if (isStill || route.length < 2 || Math.random() * requests.length > MOST_DOTS) return;
    const dot = svg("circle", { r: 3.5, opacity: 0, class: request.error ? "failed" : request.is_write ? "write" : "read" });
    dot.style.offsetPath = `path("M ${route.slice(1).map((to, hop) => curve(route[hop], to)).join(" L ")}")`;
    dots.append(dot);
    const timing = { duration: HOP_MS * route.length, delay: (at / requests.length) * spanMs };
    dot.animate({ offsetDistance: ["0%", "100%"], opacity: [1, 1] }, timing).onfinish = () => dot.remove();
  });
}
