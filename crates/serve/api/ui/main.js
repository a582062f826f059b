// Asks the member again and again, and says so when what is shown has grown old.

import { call, reasonOf, Refusal } from "./api.js";
import { extendCharts } from "./charts.js";
import { drawFlow, showFlow } from "./flow.js";
import { showElections, showMembers } from "./members.js";
import { showRequests } from "./requests.js";
import { askToSignIn, checkLeader, isSigningIn, offerSignOut } from "./session.js";
import { refreshSpace } from "./space.js";
import { showSilence, showVerdict } from "./verdict.js";

const INTERVAL_MS = 1000;
// Out of sight, only the title is kept true.
const HIDDEN_INTERVAL_MS = 10000;
// A member waits an election timeout for a silent one, so an answer may well take a second or two.
const LATE_MS = 3500;

const main = document.querySelector("main");
let [cursors, last, askedAt] = [[], undefined, 0];

async function refresh() {
  const [overview, trace] = await Promise.all([call("Overview"), document.hidden ? {} : call("Trace", { cursors })]);
  const [members, requests] = [overview.members ?? [], trace.requests ?? []];
  [cursors, last] = [trace.cursors ?? [], { overview, at: Date.now() }];
  main.hidden = false;
  main.classList.remove("stale");
  showVerdict(overview, trace.missed);
  offerSignOut();
  if (document.hidden) return;
  showMembers(members);
  showElections(members);
  extendCharts(overview);
  drawFlow(members, requests);
  showFlow(requests, INTERVAL_MS);
  showRequests(requests);
  refreshSpace();
}

function showTrouble(reason) {
  main.classList.add("stale");
  showSilence(reason, last);
}

async function ask() {
  const lateness = setInterval(() => Date.now() - askedAt > LATE_MS && showTrouble("its answer is late"), INTERVAL_MS / 2);
  try {
    await (isSigningIn() ? checkLeader() : refresh());
  } catch (error) {
    if (error instanceof Refusal && error.wantsLogin) askToSignIn(error, !main.hidden);
    else showTrouble(reasonOf(error));
  } finally {
    clearInterval(lateness);
  }
}

for (;;) {
  if (!document.hidden || Date.now() - askedAt >= HIDDEN_INTERVAL_MS) {
    askedAt = Date.now();
    await ask();
  }
  await new Promise((wake) => setTimeout(wake, INTERVAL_MS));
}
