// Picks the page from the address, and keeps it fresh.

import { Refusal, forget, hasToken, request, signIn, total } from "./api.js";
import { field } from "./dialog.js";
import { byId, h, show } from "./dom.js";
import { clock, compact } from "./format.js";
import { empty, heading, link } from "./parts.js";
import { failures } from "./views/failures.js";
import { groups } from "./views/groups.js";
import { job } from "./views/job.js";
import { jobs } from "./views/jobs.js";
import { nodes } from "./views/nodes.js";
import { overview } from "./views/overview.js";
import { plugins } from "./views/plugins.js";
import { queues } from "./views/queues.js";
import { schedules } from "./views/schedules.js";

const REFRESH_MS = 2000;
const THEME = "thallo.theme";
/** @type {Map<string, [title: string, view: View]>} */
const PAGES = new Map([
  ["", ["Overview", overview]],
  ["failures", ["Failures", failures]],
  ["jobs", ["Jobs", jobs]],
  ["queues", ["Queues", queues]],
  ["groups", ["Groups", groups]],
  ["nodes", ["Nodes", nodes]],
  ["plugins", ["Plugins", plugins]],
  ["schedules", ["Schedules", schedules]],
  ["job", ["Job", job]],
]);

/** Counts refreshes, so that a slow one cannot paint over a later one. */
let turn = 0;
let timer = 0;
/** @type {{page: string, at: number} | null} */
let shown = null;

async function refresh() {
  clearTimeout(timer);
  const own = ++turn;
  const [, page, query] = /^(?:#\/)?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const [title, view] = PAGES.get(page) ?? ["Not found", lost];
  let locked = false;
  try {
    /** @type {Status} */
    const status = await request("GET", "status");
    const content = await view(status, new URLSearchParams(query));
    if (own !== turn) return;
    paint(page, title, content, status);
  } catch (error) {
    if (own !== turn) return;
    locked = error instanceof Refusal && error.code === "unauthorized";
    if (locked) paint("sign-in", "Sign in", signInForm());
    else complain(page, error);
  }
  if (!locked && !document.hidden) timer = setTimeout(refresh, REFRESH_MS);
}

/**
 * @param {string} page
 * @param {string} title
 * @param {Child} content
 * @param {Status} [status]
 */
function paint(page, title, content, status) {
  const [main, dead] = [byId("page"), status ? total(status, "dead") : 0];
  if (page !== shown?.page) main.replaceChildren();
  show(main, content);
  if (shown && page !== shown.page) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  if (!status) main.querySelector("input")?.focus();
  shown = { page, at: Date.now() };
  document.title = `${dead ? `(${compact(dead)} dead) ` : ""}${title} · Thallo`;
  document.body.classList.remove("stale");
  show(byId("trouble"), null);
  show(byId("pulse"), status && "Live");
  navigation(page, dead);
}

/**
 * @param {string} page
 * @param {number} dead
 */
function navigation(page, dead) {
  const links = [...PAGES].filter(([name]) => name !== "job").map(([name, [title]]) => {
    const current = name === (page === "job" ? "jobs" : page);
    const badge = name === "failures" && dead > 0 && h("span.pill.bad", null, compact(dead));
    return h("a", { href: `#/${name}`, "aria-current": current && "page" }, title, badge);
  });
  const [bar, current] = [byId("pages"), () => document.querySelector("#pages [aria-current]")];
  const before = current()?.getAttribute("href");
  show(bar, links);
  // On a phone, the bar scrolls sideways.
  if (current()?.getAttribute("href") !== before) current()?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

/**
 * What is on the page stays, marked as old.
 * @param {string} page
 * @param {unknown} error
 */
function complain(page, error) {
  if (page !== shown?.page) {
    byId("page").replaceChildren();
    navigation(page, 0);
  }
  const refusal = error instanceof Refusal && (error.code === "forbidden" ? "The node refuses this browser." : "The node cannot read the cluster.");
  const title = refusal || "The node does not answer.";
  const since = page === shown?.page ? `This page is as of ${clock(shown.at)}. ` : "";
  show(byId("trouble"), [h("strong", null, title), ` ${since}Trying again.`, h("code", null, error instanceof Error && error.message)]);
  show(byId("pulse"), "Offline");
  document.body.classList.add("stale");
}

function signInForm() {
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("token")).trim());
    void refresh();
  };
  return h("form.card.sign-in", { onsubmit },
    heading("Sign in", ["This node asks for its ", h("code", null, "http.token"), ". It stays in this tab."]),
    field("Token", { name: "token", type: "password", required: true, pattern: "[ -~]+", autocomplete: "current-password" }),
    hasToken() && h("p.refusal", { role: "alert" }, "That token is wrong."),
    h("button.primary", null, "Sign in"));
}

/** @type {View} */
async function lost() {
  return empty("There is no such page", link("", {}, "Go to the overview"));
}

/** @param {string} theme */
function wear(theme) {
  document.documentElement.dataset.theme = theme;
  show(byId("theme"), `Theme: ${theme}`);
}

byId("theme").addEventListener("click", () => {
  const themes = ["auto", "dark", "light"];
  const next = themes[(themes.indexOf(document.documentElement.dataset.theme ?? "") + 1) % themes.length];
  localStorage.setItem(THEME, next);
  wear(next);
});
for (const event of ["hashchange", "changed"]) {
  addEventListener(event, () => {
    forget();
    void refresh();
  });
}
document.addEventListener("visibilitychange", refresh);
addEventListener("keydown", async (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || document.activeElement?.closest("input, select, dialog")) return;
  event.preventDefault();
  if (shown?.page !== "jobs") {
    history.pushState(null, "", "#/jobs");
    await refresh();
  }
  byId("page").querySelector("input")?.focus();
});
wear(localStorage.getItem(THEME) ?? "auto");
void refresh();
