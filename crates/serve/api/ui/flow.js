// The picture: clients on the left and members on the right, with a dot for each request.
//
// The boxes are ordinary text, which wraps at any width, and the lines are drawn to where the boxes have come to lie. Lines to
// the leader bend around the right side, so that none passes through a box.

import { byId, count, html, render, svg } from "./dom.js";
import { styleOf } from "./members.js";

const MOST_CLIENTS = 24;
const MOST_DOTS = 40;
const RATE_WINDOW_MS = 5000;
const REMEMBERED_MS = 30000;
const HOP_MS = 550;
const OTHERS = "others";

// By client and member. Only root is given the list of clients, and that has no rate for each user.
const sightings = new Map();
const began = Date.now();
let links = [];
let boxOfClient = new Map();
// A member and its replacement share a name, and requests belong to the one that answers.
let idsByName = new Map();

const hostOf = (address = "") => address.replace(/:\d+$/, "").replace(/^\[|\]$/g, "");
const clientOf = ({ address, certificate, user } = {}) => ({ host: hostOf(address), certificate, user });
const idOf = ({ host = "", certificate = "", user = "" }) => JSON.stringify([host, certificate, user]);
const rate = (perSecond) => (perSecond ? ` · ${count(perSecond)}/s` : "");

function noteSightings(requests) {
  const now = Date.now();
  // A login has no user yet, and would look like one more client.
  for (const { client, member } of requests.filter(({ method }) => method !== "Authenticate")) {
    const key = idOf(clientOf(client)) + member;
    const sighting = sightings.get(key) ?? { ...clientOf(client), member, times: [] };
    sighting.times.push(now);
    sightings.set(key, Object.assign(sighting, { at: now }));
  }
  for (const [key, sighting] of sightings) {
    sighting.times = sighting.times.filter((time) => now - time < RATE_WINDOW_MS);
    if (now - sighting.at > REMEMBERED_MS) sightings.delete(key);
  }
}

function gatherClients(members) {
  const clients = new Map();
  const add = ({ host, certificate, user }, memberId, calls) => {
    const id = idOf({ host, certificate, user });
    const name = [user, user && certificate ? `(${certificate})` : certificate].filter(Boolean).join(" ");
    const client = clients.get(id) ?? { id, name, host: host || "unix", rate: 0, members: new Set() };
    client.rate += (1000 * calls) / Math.max(1000, Math.min(RATE_WINDOW_MS, Date.now() - began));
    if (memberId) client.members.add(memberId);
    clients.set(id, client);
  };
  for (const member of members) {
    for (const client of member.vitals?.clients ?? []) {
      for (const user of client.users ?? [""]) add({ ...client, user: user === client.certificate ? "" : user }, member.id, 0);
    }
  }
  for (const sighting of sightings.values()) add(sighting, idsByName.get(sighting.member), sighting.times.length);
  const all = [...clients.values()].sort((one, other) => other.rate - one.rate);
  const rest = all.length > MOST_CLIENTS ? all.splice(MOST_CLIENTS - 1) : [];
  boxOfClient = new Map([...all.map(({ id }) => [id, id]), ...rest.map(({ id }) => [id, OTHERS])]);
  // By name, so that they keep their places.
  all.sort((one, other) => one.id.localeCompare(other.id, "en", { numeric: true }));
  if (rest.length === 0) return all;
  const together = { rate: rest.reduce((sum, it) => sum + it.rate, 0), members: new Set(rest.flatMap((it) => [...it.members])) };
  return [...all, { id: OTHERS, name: `${rest.length} more clients`, host: "see quorate status", ...together }];
}

// The middles of each box's left and right edges.
function measure() {
  const origin = byId("flow").getBoundingClientRect();
  const edges = (box) => {
    const { left, right, top, height } = box.getBoundingClientRect();
    return [box.dataset.id, { left: left - origin.left, right: right - origin.left, y: top + height / 2 - origin.top }];
  };
  return { boxes: new Map([...byId("flow").querySelectorAll("li")].map(edges)), width: origin.width, height: origin.height };
}

// The path between two boxes, without its first command.
function curve({ boxes, width, height }, fromId, toId) {
  const [from, to] = [boxes.get(fromId), boxes.get(toId)];
  if (from.left !== to.left) {
    const middle = (from.right + to.left) / 2;
    return `${from.right} ${from.y} C ${middle} ${from.y} ${middle} ${to.y} ${to.left} ${to.y}`;
  }
  const bend = from.right + (width - from.right) * (0.5 + (0.75 * Math.abs(from.y - to.y)) / height);
  return `${from.right} ${from.y} C ${bend} ${from.y} ${bend} ${to.y} ${to.right} ${to.y}`;
}

function drawLines() {
  const layout = measure();
  render(byId("lines"), ...links.map(([from, to, style]) => svg("path", { class: style, d: `M ${curve(layout, from, to)}` })));
}

export function drawFlow(members, requests) {
  idsByName = new Map(members.filter((member) => member.vitals).map((member) => [member.name, member.id]));
  noteSightings(requests);
  const [clients, leader] = [gatherClients(members), members.find((member) => member.role === "leader")];
  const box = (id, style, name, detail) => html("li", { "data-id": id, class: style }, html("b", {}, name), html("small", {}, detail));
  const clientBox = (it) => box(it.id, "client", it.name || it.host, (it.name ? it.host : "client") + rate(it.rate));
  const memberBox = (it) => box(it.id, `${styleOf(it)} ${it.role}`, it.name, it.role + rate(it.vitals?.calls_per_second));
  render(byId("clients"), ...clients.map(clientBox));
  render(byId("servers"), ...members.map(memberBox));
  links = [
    ...clients.flatMap((client) => [...client.members].map((id) => [client.id, id, ""])),
    ...members.filter((member) => leader && member !== leader).map((it) => [it.id, leader.id, it.vitals ? "" : "broken"]),
  ];
  drawLines();
}

// Spreads a sample of the requests over `spanMs`.
export function showFlow(requests, spanMs) {
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  const layout = measure();
  requests.forEach((request, at) => {
    if (Math.random() * requests.length > MOST_DOTS) return;
    const names = request.is_forwarded ? [request.member, request.leader] : [request.member];
    const route = [boxOfClient.get(idOf(clientOf(request.client))), ...names.map((name) => idsByName.get(name))];
    if (!route.every((id) => layout.boxes.has(id))) return;
    const dot = svg("circle", { r: 3.5, opacity: 0, class: request.error ? "failed" : request.is_write ? "write" : "read" });
    dot.style.offsetPath = `path("M ${route.slice(1).map((to, hop) => curve(layout, route[hop], to)).join(" L ")}")`;
    byId("dots").append(dot);
    const timing = { duration: HOP_MS * route.length, delay: (at / requests.length) * spanMs };
    dot.animate({ offsetDistance: ["0%", "100%"], opacity: [1, 1] }, timing).onfinish = () => dot.remove();
  });
}

new ResizeObserver(drawLines).observe(byId("flow"));
