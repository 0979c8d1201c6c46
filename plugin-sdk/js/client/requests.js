// The parts of requests that more than one call needs.

import { randomUUID } from "node:crypto";

import { readConflictReceipts, readJob, readReceipts } from "./answers.js";
import { printableName, refusal, wellFormed } from "./new-job.js";

/** @import { Receipt } from "./answers.js" */
/** @import { Request } from "./transport.js" */

const MOST_JOBS = 10_000;
/** A node takes 16 MiB, but nginx only 1 MiB by default, and a larger request is no faster. */
const MOST_BYTES = 1_000_000;

/**
 * How many jobs from `start` on go in one request. A job that is larger than the limit goes alone.
 * @param {{ size: number }[]} jobs
 * @param {number} start
 */
export function countThatFit(jobs, start) {
  const most = Math.min(jobs.length - start, MOST_JOBS);
  let count = 1;
  let bytes = jobs[start].size + 2;
  while (count < most && (bytes += jobs[start + count].size + 1) <= MOST_BYTES) count++;
  return count;
}

/**
 * A request that stores the jobs once, however often it is sent.
 * @param {{ json: string }[]} jobs
 * @returns {Request<Receipt[]>}
 */
export function enqueueRequest(jobs) {
  return {
    method: "POST",
    path: "/v1/jobs",
    body: jobs.length === 1 ? jobs[0].json : `[${jobs.map((job) => job.json).join(",")}]`,
    idempotencyKey: randomUUID(),
    read: (text) => readReceipts(text, jobs.length),
    readConflict: (text) => readConflictReceipts(text, jobs.length),
  };
}

/**
 * Which job of a request the node refused, and why. The node has then stored none of them.
 * @param {Error} error
 */
export function refusedJob(error) {
  const match = /^the job at index (\d+): (.*); nothing was stored$/s.exec(error.message);
  return match ? { index: Number(match[1]), why: match[2] } : undefined;
}

/** @param {unknown} id */
export function jobPath(id) {
  return `/v1/jobs/${pathSegment(id, "the job's id")}`;
}

/**
 * A dot is encoded too, so that a proxy does not take the name `..` for a step up.
 * @param {unknown} name
 * @param {string} what
 */
export function pathSegment(name, what) {
  return encodeURIComponent(printableName(name, what)).replaceAll(".", "%2E");
}

/**
 * @param {string} id
 * @param {AbortSignal | undefined} signal
 */
export function jobRequest(id, signal) {
  return { method: "GET", path: jobPath(id), read: readJob, signal };
}

/**
 * A query string. The node names any parameter that it does not know.
 * @param {Record<string, unknown>} parameters
 */
export function query(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => {
    if (value == null) return [];
    return `${encodeURIComponent(name)}=${encodeURIComponent(parameterText(value, `\`${name}\``))}`;
  });
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}

/**
 * @param {unknown} value
 * @param {string} what
 */
function parameterText(value, what) {
  if (value instanceof Date) {
    if (Number.isNaN(value.getTime())) throw refusal(`${what} must be a valid Date`);
    return value.toISOString();
  }
  // The node would take an empty list for no filter, and so match everything.
  if (Array.isArray(value) && value.length === 0) throw refusal(`${what} is an empty list`);
  return wellFormed(Array.isArray(value) || typeof value === "number" ? String(value) : value, what);
}
