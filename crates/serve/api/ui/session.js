// Signing in and out.

import { hasLeader, hasToken, logIn, reasonOf } from "./api.js";
import { byId, renderText } from "./dom.js";
import { showHealth, showNotices } from "./verdict.js";

const NO_LEADER = {
  is_problem: true,
  cause: "this member has no leader, so its writes have stopped, and it can check no password",
  remedy:
    "ask another member; if none has a leader, bring back a majority, or if that is gone for good, run `quorate recover`. A certificate of root works without a quorum",
};
const login = byId("login");

export const isSigningIn = () => !login.hidden;

// The next user must not find what the last was shown, so the page is loaded anew.
function signOut(reason) {
  sessionStorage.setItem("reason", reason);
  location.reload();
}

export function askToSignIn(refusal, wasSignedIn) {
  if (wasSignedIn) {
    const isOutdated = /revision of auth store is old/.test(refusal.message);
    const ended = isOutdated ? "users or roles have changed" : "it has expired, or the user has changed";
    signOut(hasToken() ? `Your sign-in has ended, since ${ended}.` : "Auth has been turned on.");
    return;
  }
  const reason = sessionStorage.getItem("reason");
  sessionStorage.removeItem("reason");
  if (reason) renderText(byId("login-reason"), reason);
  login.hidden = false;
  showHealth("Signed out", "quiet");
}

export async function checkLeader() {
  const isLed = await hasLeader();
  if (!isSigningIn()) return;
  showHealth(isLed ? "Signed out" : "Writes have stopped", isLed ? "quiet" : "bad");
  showNotices(isLed ? [] : [NO_LEADER]);
}

export function offerSignOut() {
  byId("sign-out").hidden = !hasToken();
}

byId("sign-out").onclick = () => signOut("You have signed out.");

login.onsubmit = async (event) => {
  event.preventDefault();
  const form = new FormData(login);
  renderText(byId("login-error"), "");
  try {
    await logIn(form.get("name"), form.get("password"));
    login.reset();
    login.hidden = true;
  } catch (error) {
    renderText(byId("login-error"), reasonOf(error));
  }
};
