// Searches jobs. The filters live in the address, so a search can be shared.

import { actionsOn, amendAll } from "../actions.js";
import { Refusal, path, request, scan, withQuery } from "../api.js";
import { field } from "../dialog.js";
import { h } from "../dom.js";
import { bytes } from "../format.js";
import { STATES, card, empty, errorExcerpt, excerpt, gauge, heading, jobLink, link, linkButton, state, table, time } from "../parts.js";

const FILTERS = ["contains", "state", "queue", "task", "group", "since", "digest", "cause"];
const PAGE = 50;
/** How many bounded requests one search makes before it asks whether to go on. */
const ROUNDS = 10;

/** @type {View} */
export async function jobs(status, query) {
  const filter = Object.fromEntries([...query].filter(([name]) => FILTERS.includes(name)));
  const top = [heading("Jobs", "By state, newest first. The list stands still until you search again."), form(status, filter)];
  let page;
  try {
    page = await search(filter, query.get("cursor"));
  } catch (error) {
    if (error instanceof Refusal && error.code === "invalid") return [top, h("p.refusal", { role: "alert" }, error.message)];
    throw error;
  }
  const only = /** @type {State} */ (filter.state);
  const bulk = page.jobs.length > 0 && Object.hasOwn(STATES, only) && actionsOn(only).toReversed().map((action) => amendAll(action, filter));
  const more = page.next && h("footer", null, linkButton(page.jobs.length ? "Next page" : "Look further", "jobs", { ...filter, cursor: page.next }));
  return [top, card("Matches", [page.jobs.length ? jobTable(page.jobs, status) : nothing(filter, page), more], bulk)];
}

/**
 * @param {Query} filter
 * @param {string | null} cursor
 * @returns {Promise<JobPage>}
 */
async function search(filter, cursor) {
  /** @type {JobPage} */
  let found = { jobs: [], next: cursor };
  for (let round = 0; round === 0 || (round < ROUNDS && found.next && found.jobs.length < PAGE / 5); round++) {
    /** @type {JobPage} */
    const page = await scan(withQuery("jobs", { ...filter, cursor: found.next, limit: PAGE }), Infinity);
    found = { jobs: [...found.jobs, ...page.jobs], next: page.next };
  }
  return found;
}

/**
 * @param {Query} filter
 * @param {JobPage} page
 */
function nothing(filter, page) {
  if (page.next) return empty("No match so far", "There are more jobs to look through. A state or a queue narrows the search.");
  if (Object.keys(filter).length) return empty("No job matches", link("jobs", {}, "Clear the filters"));
  return empty("There are no jobs yet", "Enqueue one, here or over HTTP:", `thallo enqueue math.add '{"a": 1, "b": 2}'`);
}

/**
 * @param {Status} status
 * @param {Record<string, string>} filter
 */
function form(status, filter) {
  /** @param {SubmitEvent} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    const entered = [...new FormData(/** @type {HTMLFormElement} */ (event.target))].filter(([, value]) => value);
    // A control named `contains` would hide the form's own method of that name.
    const wanted = Object.fromEntries(entered.map(([name, value]) => [name === "text" ? "contains" : name, String(value)]));
    // An id is found at once, however many jobs there are.
    const known = wanted.contains && (await request("GET", path`jobs/${wanted.contains.trim()}`).catch(() => null));
    const address = known?.id ? withQuery("#/job", { id: known.id }) : withQuery("#/jobs", wanted);
    if (address === location.hash) dispatchEvent(new Event("changed"));
    else location.hash = address;
  };
  /**
   * @param {string} label
   * @param {string} name
   * @param {string[]} choices
   */
  const select = (label, name, choices) => {
    const options = [...new Set(["", ...choices, filter[name] ?? ""])].map((value) =>
      h("option", { value, selected: value === filter[name], "data-key": value }, value || "any"));
    return h("label.field", null, label, h("select", { name }, options));
  };
  return h("form.search", { role: "search", "data-key": JSON.stringify(filter), onsubmit },
    field("Id, or text in the payload, result or error", { name: "text", type: "search", value: filter.contains }),
    select("State", "state", Object.keys(STATES)),
    select("Queue", "queue", status.queues.map((queue) => queue.name)),
    field("Task", { name: "task", value: filter.task }),
    field("Group", { name: "group", value: filter.group }),
    field("Since", { name: "since", value: filter.since, placeholder: "2h" }),
    "digest" in filter && field("Version", { name: "digest", value: filter.digest }),
    "cause" in filter && field("Error", { name: "cause", value: filter.cause }),
    h("button.primary", null, "Search"));
}

/**
 * @param {Job[]} rows
 * @param {Status} status
 */
export function jobTable(rows, status) {
  return table(rows, (job) => job.id, [
    ["Job", (job) => [h("strong", null, job.task), h("br"), jobLink(job.id)]],
    ["State", (job) => state(job.state)],
    ["Queue", (job) => [job.queue, job.group && h("small", null, link("jobs", { queue: job.queue, group: job.group }, job.group))]],
    ["Attempt", (job) => job.attempt, "number"],
    ["When", (job) => time(job.run_at ?? job.finished_at ?? job.started_at ?? job.enqueued_at, status)],
    ["Error, result or payload", (job) => (job.state === "running" && job.progress
      ? gauge(job.progress.done, job.progress.total, "Progress")
      : errorExcerpt(job.error) ?? excerpt((bytes(job, "result") ?? bytes(job, "payload"))?.text)), "wide"],
  ]);
}
