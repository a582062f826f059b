// Calls to the member that has served this page. Answers leave out zeroes, and have 64-bit numbers as strings.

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
  const answer = await response.json();
  if (!response.ok) throw new Refusal(answer);
  return answer;
}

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
