// Checks a new job by the node's rules, and writes it as JSON.
//
// The node checks it again. The checks here are for a job that goes to an outbox or a fake client, where no node does.

import { Buffer } from "node:buffer";

import { toJson } from "../src/codec.js";
import { Invalid, millis } from "../src/errors.js";
import { Refused } from "./errors.js";
import { traceHeaders } from "./trace.js";
import { ulid } from "./ulid.js";

/**
 * @typedef {object} EncodedJob
 * @property {string} id
 * @property {string} json
 * @property {number} size The bytes of `json`.
 * @property {string} queue
 */

const MAX_NAME_BYTES = 256;
const MAX_HEADER_BYTES = 64 * 1024;
const LONGEST_MS = 100 * 365 * 86_400_000;
const TASK = /^[\p{Alphabetic}\p{N}_-]+(\.[\p{Alphabetic}\p{N}_-]+)*$/u;

/**
 * Each field's name in the API, and the function that checks its value and gives the API's form of it.
 * @type {Map<string, [string, (value: unknown, what: string) => unknown]>}
 */
const FIELDS = new Map([
  ["id", ["id", printableName]],
  ["queue", ["queue", printableName]],
  ["group", ["group", name]],
  ["delay", ["delay", (value, what) => duration(value, what, 0)]],
  ["runAt", ["run_at", time]],
  ["priority", ["priority", (value, what) => integer(value, what, -(2 ** 31), 2 ** 31 - 1)]],
  ["unique", ["unique", name]],
  ["uniqueFor", ["unique_for", (value, what) => duration(value, what, 0)]],
  ["debounce", ["debounce", (value, what) => duration(value, what, 0)]],
  ["debounceMax", ["debounce_max", (value, what) => duration(value, what, 0)]],
  ["tenant", ["tenant", printableName]],
  ["cost", ["cost", positiveInteger]],
  ["expiresIn", ["expires_in", (value, what) => duration(value, what, 1)]],
  ["expiresAt", ["expires_at", time]],
  ["exclusive", ["exclusive", scope]],
  ["maxAttempts", ["max_attempts", positiveInteger]],
  ["timeout", ["timeout", (value, what) => duration(value, what, 1)]],
  ["headers", ["headers", headers]],
]);

/**
 * A job with no id gets one here, so that a caller who never hears from the node can still send it again safely.
 * The job also gets the current trace, so this must run in the caller's own context.
 * @param {unknown} task
 * @param {unknown} payload
 * @param {Record<string, unknown>} fields
 * @param {string[]} others The keys of `fields` that are the caller's own options, and no fields of the job.
 * @returns {EncodedJob}
 */
export function encodeJob(task, payload, fields, others) {
  return refusingInvalid(() => {
    const given = `"task":"${taskName(task)}"${fieldsJson(fields, others, traceHeaders())}${payloadJson(payload)}`;
    const id = fields.id == null ? ulid() : String(fields.id);
    const json = fields.id == null ? `{"id":"${id}",${given}}` : `{${given}}`;
    return { id, json, size: Buffer.byteLength(json), queue: String(fields.queue ?? "default") };
  });
}

const TASK_AND_PAYLOAD = ["task", "payload"];

/**
 * @param {Iterable<any>} jobs Each with its `task`, its `payload` and its fields.
 * @returns {EncodedJob[]}
 */
export function encodeJobs(jobs) {
  const encoded = [];
  for (const job of jobs) {
    try {
      encoded.push(encodeJob(job?.task, job?.payload, job, TASK_AND_PAYLOAD));
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      throw refusal(`the job at index ${encoded.length}: ${error.message}; nothing was stored`);
    }
  }
  return encoded;
}

/**
 * The job that a schedule makes at each tick. It gets no id and no trace, since those belong to one job alone.
 * @param {any} job With its `task`, its `payload` and its fields.
 */
export function encodeScheduledJob(job) {
  if (kindOf(job) !== "Object") throw refusal(`\`job\` must be an object with a \`task\`, not ${kindOf(job)}`);
  const field = ["id", "runAt", "expiresAt"].find((key) => job[key] != null);
  if (field) throw refusal(`a schedule's job takes no \`${field}\`, since each tick makes a new one`);
  return refusingInvalid(
    () => `{"task":"${taskName(job.task)}"${fieldsJson(job, TASK_AND_PAYLOAD, undefined)}${payloadJson(job.payload)}}`,
  );
}

/** @param {string} message */
export function refusal(message) {
  return new Refused(message, { code: "invalid" });
}

/**
 * The checks that the client shares with handlers throw `Invalid`, which this turns into the client's `Refused`.
 * @template T
 * @param {() => T} check
 */
export function refusingInvalid(check) {
  try {
    return check();
  } catch (error) {
    throw error instanceof Invalid ? refusal(error.message) : error;
  }
}

/**
 * @param {object} unknown The options that are left once a call has taken its own.
 * @param {string} known
 */
export function refuseUnknown(unknown, known) {
  const [option] = Object.keys(unknown);
  if (option !== undefined) throw refusal(`there is no option \`${option}\`: this call takes ${known}`);
}

/**
 * A task as a node shows it.
 * @param {string} task
 */
export function fullName(task) {
  return task.includes(".") ? task : `${task}.main`;
}

/**
 * Why a job is not stored under its id, in the node's words.
 * @param {{ id: string, task: string }} owner
 */
export function idConflict({ id, task }) {
  return `the id ${id} belongs to a job of another task, ${task}: give this job an id of its own`;
}

/** @param {unknown} value */
function taskName(value) {
  if (typeof value !== "string") throw refusal(`the task must be a string, not ${kindOf(value)}`);
  if (!TASK.test(value)) {
    throw refusal(`the task ${JSON.stringify(value)} is not \`plugin.task\`, made of letters, digits, \`_\` and \`-\``);
  }
  return name(value, "the task");
}

/** @param {unknown} payload */
function payloadJson(payload) {
  if (payload === undefined) return "";
  if (!(payload instanceof Uint8Array)) return `,"payload":${toJson(payload, "the payload")}`;
  return `,"payload_base64":"${Buffer.from(payload.buffer, payload.byteOffset, payload.length).toString("base64")}"`;
}

/**
 * @param {Record<string, unknown>} fields
 * @param {string[]} others
 * @param {Record<string, string> | undefined} trace
 */
function fieldsJson(fields, others, trace) {
  if (typeof fields !== "object" || fields === null) {
    throw refusal(`a job's fields must be an object, not ${kindOf(fields)}`);
  }
  let json = "";
  /** @type {any} */
  let ownHeaders;
  for (const key in fields) {
    if (others.includes(key)) continue;
    const field = FIELDS.get(key);
    if (!field) throw refusal(`a job has no field \`${key}\`: its fields are ${[...FIELDS.keys()].join(", ")}`);
    if (fields[key] == null) continue;
    const value = field[1](fields[key], `\`${key}\``);
    if (key === "headers") ownHeaders = value;
    else json += `,"${field[0]}":${JSON.stringify(value)}`;
  }
  const allHeaders = withTrace(ownHeaders, trace);
  if (allHeaders) json += `,"headers":${JSON.stringify(allHeaders)}`;
  if (json !== "") checkTogether(fields);
  return json;
}

/**
 * Refuses fields that contradict each other.
 * @param {import("./types.js").JobFields} fields Each of them is valid by itself.
 */
function checkTogether(fields) {
  if (fields.delay != null && fields.runAt != null) throw refusal("give `delay` or `runAt`, not both");
  if (fields.exclusive != null && fields.group != null) throw refusal("give `exclusive` or `group`, not both");
  if (fields.uniqueFor != null && fields.unique == null) throw refusal("`uniqueFor` needs a `unique` key");
  if (fields.debounce != null) checkDebounce(fields.debounce, fields);
  else if (fields.debounceMax != null) throw refusal("`debounceMax` needs `debounce`");
  if (fields.expiresIn != null || fields.expiresAt != null) checkExpiry(fields);
}

/**
 * @param {number} debounce
 * @param {import("./types.js").JobFields} fields
 */
function checkDebounce(debounce, { unique, uniqueFor, delay, runAt, debounceMax }) {
  if (unique == null) throw refusal("`debounce` needs a `unique` key, which says what counts as the same job");
  if (uniqueFor != null) throw refusal("give `debounce` or `uniqueFor`, not both: `uniqueFor` would drop later updates");
  if ((delay ?? runAt) != null) throw refusal("`debounce` decides when the job starts, so it takes no `delay` or `runAt`");
  if (debounceMax != null && Math.ceil(debounceMax) < Math.ceil(debounce)) {
    throw refusal("`debounceMax` must be at least as long as `debounce`");
  }
}

/**
 * As on a node, `expiresAt` is not compared with the clock: a job that comes too late is stored, and expires.
 * @param {import("./types.js").JobFields} fields
 */
function checkExpiry({ expiresIn, expiresAt, delay, debounce, runAt }) {
  if (expiresIn != null && expiresAt != null) throw refusal("give `expiresIn` or `expiresAt`, not both");
  const wait = runAt ? runAt.getTime() - Date.now() : (delay ?? debounce ?? 0);
  if (expiresIn != null ? Math.ceil(expiresIn) <= Math.ceil(wait) : runAt && expiresAt && expiresAt <= runAt) {
    const field = runAt ? "runAt" : delay != null ? "delay" : "debounce";
    throw refusal(`the job would expire before its \`${field}\` lets it start`);
  }
}

/**
 * @param {unknown} value
 * @param {string} what
 */
export function wellFormed(value, what) {
  if (typeof value !== "string") throw refusal(`${what} must be a string, not ${kindOf(value)}`);
  if (!value.isWellFormed()) throw refusal(`${what} holds half of a surrogate pair`);
  return value;
}

/**
 * A whole number stands for its digits, as it does in the API.
 * @param {unknown} value
 * @param {string} what
 */
function name(value, what) {
  const text = wellFormed(Number.isSafeInteger(value) || typeof value === "bigint" ? String(value) : value, what);
  if (text === "") throw refusal(`${what} is empty`);
  // A UTF-16 unit is at most three bytes, so most names need no counting.
  if (text.length * 3 > MAX_NAME_BYTES && Buffer.byteLength(text) > MAX_NAME_BYTES) {
    throw refusal(`${what} is ${Buffer.byteLength(text)} bytes, past the limit of ${MAX_NAME_BYTES}`);
  }
  return text;
}

/**
 * @param {unknown} value
 * @param {string} what
 */
export function printableName(value, what) {
  const text = name(value, what);
  if (/\p{Cc}/u.test(text)) throw refusal(`${what} holds a control character`);
  return text;
}

/**
 * @param {unknown} value
 * @param {string} what
 * @param {number} shortest
 */
export function duration(value, what, shortest) {
  const ms = millis(value, what);
  if (ms < shortest) throw refusal(`${what} must be longer than zero`);
  if (ms > LONGEST_MS) throw refusal(`${what} is past the limit of 100 years`);
  return `${ms}ms`;
}

/**
 * @param {unknown} value
 * @param {string} what
 */
function time(value, what) {
  if (!(value instanceof Date) || Number.isNaN(value.getTime())) throw refusal(`${what} must be a valid Date`);
  if (value.getTime() > Date.now() + LONGEST_MS) throw refusal(`${what} is past the limit of 100 years from now`);
  // The node's times start in 1970, and any time in the past means now.
  return new Date(Math.max(value.getTime(), 0)).toISOString();
}

/**
 * @param {unknown} value
 * @param {string} what
 * @param {number} least
 * @param {number} most
 */
function integer(value, what, least, most) {
  if (typeof value === "number" && Number.isInteger(value) && value >= least && value <= most) return value;
  throw refusal(`${what} must be a whole number from ${least} to ${most}`);
}

/**
 * @param {unknown} value
 * @param {string} what
 */
export function positiveInteger(value, what) {
  return integer(value, what, 1, 2 ** 32 - 1);
}

/**
 * @param {unknown} value
 * @param {string} what
 */
function scope(value, what) {
  if (value === "cluster" || value === "partition") return value;
  throw refusal(`${what} must be "cluster" or "partition"`);
}

/**
 * @param {unknown} value
 * @param {string} what
 */
function headers(value, what) {
  if (kindOf(value) !== "Object") throw refusal(`${what} must be an object of strings, not ${kindOf(value)}`);
  let size = 0;
  const given = Object.entries(/** @type {object} */ (value)).filter(([, text]) => text !== undefined);
  const entries = given.map(([key, text]) => {
    const keySize = Buffer.byteLength(wellFormed(key, "a header's name"));
    if (keySize > MAX_NAME_BYTES) throw refusal(`a header's name is past the limit of ${MAX_NAME_BYTES} bytes`);
    const isNumber = Number.isFinite(text) || typeof text === "bigint";
    const checked = wellFormed(isNumber ? String(text) : text, `the header ${JSON.stringify(key)}`);
    size += keySize + Buffer.byteLength(checked);
    return [key, checked];
  });
  if (size > MAX_HEADER_BYTES) throw refusal(`the headers are ${size} bytes, past the limit of ${MAX_HEADER_BYTES}`);
  return Object.fromEntries(entries);
}

/**
 * Adds the caller's trace, unless the job has a trace of its own, or its headers have no room.
 * @param {Record<string, string> | undefined} own
 * @param {Record<string, string> | undefined} trace
 */
function withTrace(own, trace) {
  if (!trace || !own) return own ?? trace;
  if (Object.keys(own).some((key) => key.toLowerCase() === "traceparent")) return own;
  // A `tracestate` belongs to its `traceparent`.
  const all = [...Object.entries(own).filter(([key]) => key.toLowerCase() !== "tracestate"), ...Object.entries(trace)];
  return Buffer.byteLength(all.flat().join("")) > MAX_HEADER_BYTES ? own : Object.fromEntries(all);
}

/** @param {unknown} value */
function kindOf(value) {
  if (value === null) return "null";
  return typeof value === "object" ? Object.prototype.toString.call(value).slice(8, -1) : typeof value;
}
