// Jobs that are stored with this job's success.

import { text, toBytes, toJson } from "./codec.js";
import { millis } from "./errors.js";

/**
 * The fields of a job. Durations are in milliseconds.
 * @typedef {object} Options
 * @property {string} [id]
 * @property {string} [queue]
 * @property {string} [group]
 * @property {number} [delay]
 * @property {Date} [runAt]
 * @property {number} [priority]
 * @property {string} [unique]
 * @property {number} [uniqueFor]
 * @property {number} [debounce] The job starts this long after the last enqueue of its `unique` key, with the last payload.
 * @property {number} [debounceMax] The longest that `debounce` puts off the first enqueue.
 * @property {string} [tenant] Whose job it is. A follow-up has its parent's by default.
 * @property {number} [cost] How many units of a `rate` each start spends.
 * @property {number} [expiresIn] No attempt starts once the job has been stored for this long.
 * @property {Date} [expiresAt] No attempt starts from this time on.
 * @property {"cluster" | "partition"} [exclusive]
 * @property {number} [maxAttempts]
 * @property {number} [timeout]
 * @property {Record<string, string>} [headers]
 */

/**
 * With `results`, the node keeps how each follow-up has ended, for the job to read with `ctx.results()`.
 * @typedef {Omit<Options, "delay" | "runAt" | "debounce" | "debounceMax"> & { results?: boolean }} ThenOptions
 */

const DURATIONS = new Set(["delay", "timeout", "unique_for", "debounce", "debounce_max", "expires_in"]);

/**
 * A follow-up as the node takes it: its fields as JSON, and its payload.
 * @param {{ task: string }} parent
 * @param {string} task `plugin.task`, or `.task` for one of the parent's plugin.
 * @param {unknown} payload
 * @param {Options} options
 * @returns {[string, Uint8Array]}
 */
export function encodeFollowUp(parent, task, payload, options) {
  const inFull = text(task, "a follow-up's task").startsWith(".") ? parent.task.split(".")[0] + task : task;
  const bytes = payload === undefined ? new Uint8Array() : toBytes(payload, `the payload for ${inFull}`);
  return [jobJson(inFull, options), bytes];
}

/**
 * The node checks the fields, and names any that it does not know.
 * @param {string} task
 * @param {Options} options
 */
function jobJson(task, options) {
  const fields = Object.entries(options).map(([option, value]) => {
    const name = option.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
    if (value instanceof Date) return [name, value.toISOString()];
    return [name, DURATIONS.has(name) && value != null ? `${millis(value, `\`${option}\``)}ms` : value];
  });
  return toJson({ ...Object.fromEntries(fields), task }, `the job for ${task}`);
}
