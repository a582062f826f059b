// Asks the member again and again, while the page is in sight.

import { call, logIn, Refusal } from "./api.js";
import { extendCharts } from "./charts.js";
import { byId } from "./dom.js";
import { drawFlow, showFlow } from "./flow.js";
import { showRequests, showUsage } from "./keys.js";
import { showElections, showHeader, showHealth, showMembers, showNotices } from "./members.js";

const INTERVAL_MS = 1000;
// Each reads the whole index.
const USAGE_INTERVAL_MS = 15000;

const [main, login] = [document.querySelector("main"), byId("login")];
let [cursors, usageDue] = [[], 0];

async function refresh() {
  const [overview, trace] = await Promise.all([call("Overview"), call("Trace", { cursors })]);
  const members = overview.members ?? [];
  cursors = trace.cursors ?? [];
  main.hidden = false;
  showHeader(overview);
  showMembers(members);
  showElections(members);
  extendCharts(overview);
  drawFlow(members);
  showFlow(trace.requests ?? [], INTERVAL_MS);
  showRequests(trace.requests ?? []);
  if (Date.now() >= usageDue) {
    showUsage(await call("Usage"));
    usageDue = Date.now() + USAGE_INTERVAL_MS;
  }
}

function showFailure(error) {
  if (error instanceof Refusal && error.wantsLogin) {
    // The next user must not find what the last was shown.
    if (!main.hidden) location.reload();
    login.hidden = false;
    showHealth("Signed out", "quiet");
  } else {
    showHealth("No answer", "bad");
    showNotices([`This member does not answer: ${error.message}`]);
  }
}

login.onsubmit = async (event) => {
  event.preventDefault();
  const form = new FormData(login);
  try {
    await logIn(form.get("name"), form.get("password"));
    login.reset();
    login.hidden = true;
  } catch (error) {
    byId("login-error").textContent = error.message;
  }
};

for (;;) {
  if (login.hidden && !document.hidden) {
    const failure = await refresh().catch((error) => error);
    main.classList.toggle("stale", Boolean(failure));
    if (failure) showFailure(failure);
  }
  await new Promise((wake) => setTimeout(wake, INTERVAL_MS));
}
