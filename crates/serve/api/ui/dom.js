// Making elements and figures. Strings only ever become text nodes.

export const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.map((child) => (typeof child === "string" ? printable(child) : child)));
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Changes only what differs, so that focus, selection and scrolling stay.
export function render(parent, ...children) {
  const before = [...parent.childNodes];
  for (const [at, child] of children.entries()) {
    const old = before[at];
    if (!old) parent.append(child);
    else if (old.nodeName !== child.nodeName) old.replaceWith(child);
    else if (child.nodeType === Node.TEXT_NODE) old.data === child.data || old.replaceData(0, old.length, child.data);
    else {
      for (const name of old.getAttributeNames()) if (!child.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of child.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      render(old, ...child.childNodes);
    }
  }
  for (const old of before.slice(children.length)) old.remove();
}

export const renderText = (parent, text) => render(parent, document.createTextNode(printable(text)));

// Buttons are reused by `render`, so what one stands for is in its value.
export function onButton(parent, act) {
  parent.addEventListener("click", ({ target }) => {
    const button = target.closest("button[value]");
    if (button) act(button.value);
  });
}

// Control characters could hide or reorder what stands beside them.
const printable = (text) => text.replace(/[\p{Cc}\p{Cf}]/gu, (letter) => `\\u{${letter.codePointAt(0).toString(16)}}`);

// A heading that begins with a space is over figures.
export function table(headings, rows, nothing) {
  if (rows.length === 0) return html("p", { class: "quiet" }, nothing);
  const cell = (tag) => (content, at) =>
    html(tag, { class: headings[at].startsWith(" ") ? "figure" : "", title: content.textContent ?? content }, content);
  return html(
    "table",
    {},
    html("thead", {}, html("tr", {}, ...headings.map(cell("th")))),
    html("tbody", {}, ...rows.map((row) => html("tr", {}, ...row.map(cell("td"))))),
  );
}

export const number = (value) => Number(value ?? 0);
export const count = (value) => number(value).toLocaleString("en", { maximumFractionDigits: number(value) < 10 ? 1 : 0 });
export const millis = (micros) => `${(number(micros) / 1000).toFixed(1)} ms`;

export function bytes(value) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, number(value))) / 10));
  return `${count(number(value) / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function time(unixMs) {
  const date = new Date(number(unixMs));
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString("sv") : date.toLocaleString("sv");
}

export function clientName({ user, certificate, address } = {}) {
  return [user ?? certificate, address].filter(Boolean).join(" ") || "–";
}
