// The header: the member's verdict on the cluster, or else that the member is silent.

import { byId, count, html, number, render, renderText } from "./dom.js";

const STYLES = { HEALTH_TROUBLED: "warn", HEALTH_STOPPED: "bad" };

export function showHealth(text, style) {
  renderText(byId("health"), text);
  byId("health").className = `pill ${style}`;
  document.title = `${text} · quorate`;
}

// What stands between backticks is a command.
const withCommands = (text) => text.split("`").map((part, at) => (at % 2 ? html("code", {}, part) : part));

export function showNotices(findings) {
  const notice = ({ is_problem: isProblem, cause, remedy, links = [] }) =>
    html(
      "li",
      { class: isProblem ? "problem" : "advice" },
      html("p", {}, html("b", {}, isProblem ? "Problem: " : "Advice: "), cause),
      html("p", {}, html("b", {}, "To do: "), ...withCommands(remedy), ...links.flatMap((link) => [" ", link])),
    );
  render(byId("notices"), ...findings.map(notice));
}

export function showVerdict({ verdict, report, keys, asked, viewer }, missed) {
  showHealth(verdict.headline, STYLES[verdict.health] ?? "good");
  showNotices(verdict.findings ?? []);
  const lag = (copy) => {
    const behind = Math.max(0, number(copy.wanted_revision) - number(copy.copied_revision));
    return copy.problem ? "failing" : `${count(behind)} behind`;
  };
  const facts = [
    ["Margin", verdict.margin],
    ["Cluster", BigInt(report.standing?.cluster_id ?? 0).toString(16)],
    ["Role", (report.standing?.role ?? "primary").toLowerCase()],
    ["Revision", count(report.revision)],
    ["Keys", count(keys)],
    ...Object.entries(report.duties ?? {}).map(([kind, copy]) => [kind === "backup" ? "Backup" : "Standby", lag(copy)]),
    ["Seen from", asked],
    ...(viewer ? [["Signed in as", viewer]] : []),
    ...(number(missed) ? [["Too fast to show", `${count(missed)} requests, which the picture and the list lack`]] : []),
  ];
  render(byId("facts"), ...facts.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
}

// `last` is the last answer, with its time.
export function showSilence(reason, last) {
  const others = last?.overview.members?.filter((member) => member.name !== last.overview.asked) ?? [];
  const links = others.flatMap(({ name, client_urls: urls = [] }) =>
    urls.filter((url) => /^https?:/.test(url)).map((url) => html("a", { href: `${url}/ui/` }, name)).slice(0, 1),
  );
  const age = last ? ` All below is ${Math.round((Date.now() - last.at) / 1000)} s old.` : "";
  const remedy = `run \`quorate doctor\` on its machine${links.length ? ", or ask another member:" : ""}`;
  showHealth("No answer", "bad");
  showNotices([{ is_problem: true, cause: `this member does not answer: ${reason}.${age}`, remedy, links }]);
}
