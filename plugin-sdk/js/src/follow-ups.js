// Jobs that are stored with this job's success.

import { toJson } from "./codec.js";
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
 * @property {"cluster" | "partition"} [exclusive]
 * @property {number} [maxAttempts]
 * @property {number} [timeout]
 * @property {Record<string, string>} [headers]
 */

const DURATIONS = new Set(["delay", "timeout", "unique_for"]);

/**
 * The node checks the fields, and names any that it does not know.
 * @param {string} task
 * @param {Options} options
 */
export function jobJson(task, options) {
  const fields = Object.entries(options).map(([option, value]) => {
    const name = option.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
    if (value instanceof Date) return [name, value.toISOString()];
    return [name, DURATIONS.has(name) && value != null ? `${millis(value, `\`${option}\``)}ms` : value];
  });
  return toJson({ ...Object.fromEntries(fields), task }, `the job for ${task}`);
}
