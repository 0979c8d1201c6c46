// From the API's answers to JavaScript's values: names in camelCase, times as `Date`, durations in milliseconds.
//
// Each `read` function gives `undefined` for an answer that does not have the API's shape.

import { Buffer } from "node:buffer";

import { encoder, parseJson } from "../src/codec.js";

/** @import { ClusterEvent, Job, Schedule, SignalReceipt, Tenant, TenantChange } from "./types.js" */

/**
 * The node's answer for one job, in the API's form. `other_task` is set if the job that it duplicates has another task.
 * @typedef {{ id: string, duplicate: boolean, other_task?: string, conflict?: undefined }} Stored
 */

/**
 * `conflict` says why a job was not stored. It does not concern the other jobs of its request.
 * @typedef {Stored | { conflict: string }} Receipt
 */

const TIMES = new Set(
  `at enqueued_at run_at started_at finished_at expires_at next_run tick until waiting_since paused_until
  throttled_until`.split(/\s+/),
);
const DURATIONS = new Set(["delay", "timeout", "unique_for", "debounce", "debounce_max", "expires_in"]);
const BYTES = /^(payload|result)(?:_(text|base64))?$/;

const DAY = 86_400_000;
/**
 * Every spelling that a node takes, since a schedule's job comes back as it was written. Smaller units are left out.
 * @type {[RegExp, number][]}
 */
const UNITS = [
  [/^(y|yrs?|years?)$/, 365.25 * DAY],
  [/^(M|months?)$/, 30.44 * DAY],
  [/^(w|wks?|weeks?)$/, 7 * DAY],
  [/^(d|days?)$/, DAY],
  [/^(h|hrs?|hours?)$/, 3_600_000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(ms|msec|millis)$/, 1],
];

/**
 * @param {string} text
 * @param {number} count How many jobs were sent. One is sent alone, and more as an array.
 * @returns {Receipt[] | undefined}
 */
export function readReceipts(text, count) {
  return wholeReceipts(count === 1 ? [JSON.parse(text)] : JSON.parse(text), count);
}

/**
 * The receipts in an answer with the status 409. For a job that was sent alone, the error stands for its receipt.
 * @param {string} text
 * @param {number} count
 * @returns {Receipt[] | undefined}
 */
export function readConflictReceipts(text, count) {
  const { error, jobs } = JSON.parse(text);
  if (error.code !== "conflict" || typeof error.message !== "string") return undefined;
  return count === 1 ? [{ conflict: error.message }] : wholeReceipts(jobs, count);
}

/**
 * @param {unknown} receipts
 * @param {number} count
 * @returns {Receipt[] | undefined}
 */
function wholeReceipts(receipts, count) {
  const isWhole = Array.isArray(receipts) && receipts.length === count;
  return isWhole && receipts.every((receipt) => typeof receipt?.duplicate === "boolean") ? receipts : undefined;
}

/**
 * @param {string} text
 * @returns {Job | undefined}
 */
export function readJob(text) {
  const job = parseJson(text);
  return typeof job?.task === "string" && typeof job.state === "string" ? convert(job) : undefined;
}

/**
 * @param {string} text
 * @returns {{ jobs: Job[], next: string | null } | undefined}
 */
export function readPage(text) {
  const page = parseJson(text);
  return Array.isArray(page?.jobs) && page.next !== undefined ? convert(page) : undefined;
}

/**
 * @param {string} text
 * @returns {string | undefined} The state that the job had.
 */
export function readChange(text) {
  return JSON.parse(text)?.was;
}

/**
 * @param {string} text
 * @returns {{ descendants: number } | undefined}
 */
export function readCancellation(text) {
  const { was, descendants = 0 } = JSON.parse(text) ?? {};
  return typeof was === "string" ? { descendants } : undefined;
}

/**
 * @param {string} text
 * @returns {SignalReceipt | undefined}
 */
export function readSignalReceipt(text) {
  const { id, name, duplicate } = JSON.parse(text) ?? {};
  return typeof duplicate === "boolean" ? { id, name, duplicate } : undefined;
}

/**
 * @param {string} text
 * @returns {Schedule | undefined}
 */
export function readSchedule(text) {
  const schedule = parseJson(text);
  return typeof schedule?.cron === "string" ? convert(schedule) : undefined;
}

/**
 * @param {string} text
 * @returns {{ schedules: Schedule[], next: string | null } | undefined}
 */
export function readSchedulePage(text) {
  const page = parseJson(text);
  return Array.isArray(page?.schedules) && page.next !== undefined ? convert(page) : undefined;
}

/**
 * @param {string} text
 * @returns {string | undefined} The id of the job that it made.
 */
export function readScheduleRun(text) {
  const id = JSON.parse(text)?.id;
  return typeof id === "string" ? id : undefined;
}

/**
 * @param {string} text
 * @returns {Tenant[] | undefined}
 */
export function readTenants(text) {
  const tenants = JSON.parse(text)?.tenants;
  return Array.isArray(tenants) ? convert(tenants) : undefined;
}

/**
 * @param {string} text
 * @returns {TenantChange | undefined}
 */
export function readTenantChange(text) {
  const { done, warning = null } = JSON.parse(text) ?? {};
  return typeof done === "string" ? { done, warning } : undefined;
}

/**
 * @param {string} text
 * @returns {ClusterEvent | undefined}
 */
export function readEvent(text) {
  const event = JSON.parse(text);
  return typeof event?.event === "string" ? convert(event) : undefined;
}

/**
 * Converts the API's own fields, and leaves the user's payloads, results, headers and signals' values as they are.
 * @param {any} value
 * @returns {any}
 */
export function convert(value) {
  if (Array.isArray(value)) return value.map(convert);
  if (typeof value !== "object" || value === null) return value;
  const fields = Object.entries(value).map(([key, field]) => {
    const bytes = BYTES.exec(key);
    if (bytes) return [bytes[1], decodeBytes(field, bytes[2])];
    const name = key.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
    if (field === null || key === "headers" || key === "value") return [name, field];
    if (TIMES.has(key)) return [name, new Date(field)];
    return [name, DURATIONS.has(key) ? parseDuration(field) : convert(field)];
  });
  return Object.fromEntries(fields);
}

/**
 * As a handler sees it: JSON is its value, and nothing is `null`. Anything else is bytes.
 * @param {any} field
 * @param {string | undefined} form
 */
function decodeBytes(field, form) {
  if (form === undefined) return field;
  if (field === "") return null;
  return form === "text" ? encoder.encode(field) : new Uint8Array(Buffer.from(field, "base64"));
}

/** @param {string} text Such as `2days 1h 30m`. Parts of a millisecond are left out. */
function parseDuration(text) {
  const lengthOf = (/** @type {string} */ unit) => UNITS.find(([spellings]) => spellings.test(unit))?.[1] ?? 0;
  const parts = [...text.matchAll(/([\d.]+)\s*(\p{L}+)/gu)];
  return Math.round(parts.reduce((sum, [, count, unit]) => sum + Number(count) * lengthOf(unit), 0));
}
