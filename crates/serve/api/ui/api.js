// Calls to the member that has served this page. Answers leave out zeroes, and have 64-bit numbers as strings.

// Longer than a member takes to give up on its cluster, so that its own reason is heard.
const PATIENCE_MS = 10000;
const UNAUTHENTICATED = 16;

// Only in memory, so that it ends with the page.
let token;

export class Refusal extends Error {
  constructor({ message, code }) {
    super(message);
    this.wantsLogin = code === UNAUTHENTICATED || /user name is empty|revision of auth store is old/.test(message);
  }
}

export async function call(method, request = {}) {
  const response = await fetch(`api/${method}`, {
    method: "POST",
    headers: { "content-type": "application/json", ...(token && { authorization: token }) },
    body: JSON.stringify(request),
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  const text = await response.text();
  const isJson = response.headers.get("content-type")?.includes("json");
  if (!response.ok) throw new Refusal(isJson ? JSON.parse(text) : { message: text || `status ${response.status}` });
  return JSON.parse(text);
}

export function reasonOf(error) {
  if (error instanceof Refusal) return error.message.replace(/^(etcdserver|quorate): /, "");
  if (error.name === "TimeoutError") return `it has said nothing for ${PATIENCE_MS / 1000} s`;
  return error instanceof TypeError ? "the connection has failed" : "its answer cannot be read";
}

// It needs no sign-in.
export async function hasLeader() {
  const response = await fetch("../health", { signal: AbortSignal.timeout(PATIENCE_MS) });
  return (await response.json()).reason !== "RAFT NO LEADER";
}

export const hasToken = () => Boolean(token);

export async function logIn(name, password) {
  token = undefined;
  ({ token } = await call("Authenticate", { name, password }));
}

export function decodeKey(base64 = "") {
  return new TextDecoder().decode(Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0)));
}

export function encodeKey(key) {
  return btoa(Array.from(new TextEncoder().encode(key), (byte) => String.fromCharCode(byte)).join(""));
}
