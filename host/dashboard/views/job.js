// One job, with all that its attempts left behind.

import { actionsOn, amend } from "../actions.js";
import { Refusal, path, scan } from "../api.js";
import { h } from "../dom.js";
import { bytes, clock, count, duration, number, secondsBetween, size, splitError } from "../format.js";
import { card, digest, empty, excerpt, facts, gauge, heading, jobLink, link, state, table, text, time } from "../parts.js";
import { jobTable } from "./jobs.js";

const CHILDREN_READ = 20;

/** @type {View} */
export async function job(status, query) {
  const found = await read(query.get("id") ?? "");
  if (!found) {
    const advice = "It was deleted, or it finished longer ago than its partition's keep_finished allows.";
    return [heading("Job"), card("Not found", empty("There is no such job", advice))];
  }
  const { error, progress, steps = [], usage, failures, log, headers, waiting_for: waitingFor } = found;
  const buttons = actionsOn(found.state).toReversed().map((action) => amend(action, found.id));
  return [
    heading([found.task, " ", state(found.state)], h("code", null, found.id), buttons),
    error && card("Error", h("div.error", null, wholeError(error))),
    waitingFor && card("Why it is not running", h("p.remark", null, waitingFor.message)),
    card("Details", details(found, status), progress && gauge(progress.done, progress.total, "Progress")),
    h("div.pair", { "data-key": "bytes" }, content(found, "payload", "Payload"), content(found, "result", "Result")),
    failures.length > 0 && card("Failed attempts", table(failures, (failure) => failure.at + failure.attempt, [
      ["Attempt", (failure) => failure.attempt, "number"],
      ["When", (failure) => time(failure.at, status)],
      ["Error", (failure) => foldedError(failure.error), "widest"],
    ])),
    usage.length > 0 && card("Usage", usageTable(usage)),
    steps.length > 0 && card("Steps", table(steps, (step) => step.name, [
      ["Step", (step) => step.name],
      ["Saved result", (step) => excerpt(bytes(step, "result")?.text), "wide"],
    ])),
    await children(found, status),
    card("Log", log.length ? lines(log) : h("p.remark", null, "No lines. An attempt's log is stored when it ends.")),
    Object.keys(headers).length > 0 && card("Headers", table(Object.entries(headers), ([name]) => name, [
      ["Name", ([name]) => name],
      ["Value", ([, value]) => h("code.excerpt.whole", null, value), "wide"],
    ])),
  ];
}

/**
 * @param {string} id
 * @returns {Promise<Job | null>}
 */
async function read(id) {
  try {
    return await scan(path`jobs/${id}`);
  } catch (error) {
    if (error instanceof Refusal && ["not_found", "invalid"].includes(error.code)) return null;
    throw error;
  }
}

/** @param {string} error */
function wholeError(error) {
  const { message, below } = splitError(error);
  return [h("code.excerpt.whole", null, message), below.length > 0 && stack(below)];
}

/**
 * The same with its stack folded away, since several attempts often have the same one.
 * @param {string} error
 */
function foldedError(error) {
  const { message, below } = splitError(error);
  const summary = h("summary", null, count(below.length, "more line"));
  return [h("code.excerpt.whole", null, message), below.length > 0 && h("details", null, summary, stack(below))];
}

/** @param {string[]} frames */
function stack(frames) {
  return h("pre.stack", { tabindex: 0 }, frames.join("\n"));
}

/** @param {Job["usage"]} usage */
function usageTable(usage) {
  // An operator's retry counts from 1 again, so an attempt's number is no key.
  return table(usage, (row) => String(usage.indexOf(row)), [
    ["Attempt", (row) => row.attempt, "number"],
    ["CPU time", (row) => duration(row.cpu_micros / 1e6), "number"],
    ["Waiting", (row) => duration(row.host_wait_micros / 1e6), "number"],
    ["Peak memory", (row) => size(row.peak_memory_bytes), "number"],
  ]);
}

/**
 * @param {Job} it
 * @param {Status} status
 */
function details(it, status) {
  const ran = it.started_at && (it.state === "running" ? status.now : it.finished_at);
  return facts({
    Queue: link("jobs", { queue: it.queue }, it.queue),
    Tenant: it.tenant,
    Group: it.group && link("jobs", { queue: it.queue, group: it.group }, it.group),
    Attempt: `${it.attempt}${it.max_attempts ? ` of ${it.max_attempts}` : ""}`,
    Node: it.node,
    Version: it.plugin_digest && link("jobs", { digest: it.plugin_digest.slice(0, 12) }, digest(it.plugin_digest)),
    Enqueued: time(it.enqueued_at, status),
    Due: time(it.run_at, status),
    Started: time(it.started_at, status),
    Ended: time(it.finished_at, status),
    "Ran for": ran && it.started_at && it.state !== "cancelled" && duration(secondsBetween(it.started_at, ran)),
    Priority: it.priority,
    Timeout: it.timeout,
    Exclusive: it.exclusive,
    "Unique key": it.unique,
    Parent: it.parent && jobLink(it.parent),
    "Waited for": it.awaited && Object.entries(it.awaited).flatMap(([end, jobs]) => (jobs ? `${number(jobs)} ${end}` : [])).join(", "),
  });
}

/**
 * @param {Job} it
 * @param {string} name
 * @param {string} title
 */
function content(it, name, title) {
  const found = bytes(it, name, 2);
  return found && card(title, found.text ? text(found.text) : h("p.remark", null, "Empty."), h("small", null, found.text && found.form));
}

/**
 * @param {Job} it
 * @param {Status} status
 */
async function children({ follow_ups: followUps }, status) {
  if (!followUps) return null;
  const [first, rest] = [followUps.first.slice(0, CHILDREN_READ), followUps.first.slice(CHILDREN_READ)];
  const rows = (await Promise.all([...first, ...(followUps.then ? [followUps.then] : [])].map(read))).filter((child) => child !== null);
  const body = [
    rows.length ? jobTable(rows, status) : h("p.remark", null, "They are no longer kept."),
    rest.length > 0 && h("p.remark", null, "Then ", rest.map((id) => [jobLink(id), " "])),
  ];
  return card("Children", body, h("small", null, count(followUps.count, "follow-up"), followUps.then && ", and one job that waits for them"));
}

/** @param {Job["log"]} log */
function lines(log) {
  const rows = log.map(({ at, attempt, level, message }) =>
    h("li", { "data-level": level }, h("time", { datetime: at, title: at }, `${clock(at)} #${attempt}`), h("b", null, level), h("span", null, message)));
  return h("ol.log", { tabindex: 0 }, rows);
}
