// A node's limits, and its checks on names and on the fields of a job, in the node's own words.

import { parseJson } from "../src/codec.js";
import { Invalid, TooLarge } from "../src/errors.js";

export const MAX_PAYLOAD = 4 << 20;
export const DEFAULT_MAX_ATTEMPTS = 25;
/** 100 years, in milliseconds. */
export const LONGEST = 100 * 365 * 86_400_000;

const MAX_NAME = 256;
const MAX_HEADERS = 64 << 10;
const MAX_FIELDS = 1 << 20;

/**
 * A job that has passed the checks. Its fields have the names of the JSON form, and times are in milliseconds.
 * @typedef {object} NewJob
 * @property {string} task
 * @property {string} id
 * @property {string} queue
 * @property {Uint8Array} payload
 * @property {Record<string, string>} headers
 * @property {string} [group]
 * @property {number} [delay]
 * @property {number} [run_at]
 * @property {number} [priority]
 * @property {string} [unique]
 * @property {number} [unique_for]
 * @property {number} [debounce]
 * @property {number} [debounce_max]
 * @property {string} [tenant]
 * @property {number} [cost]
 * @property {number} [expires_in]
 * @property {number} [expires_at]
 * @property {string} [exclusive]
 * @property {number} [max_attempts]
 * @property {number} [timeout]
 * @property {boolean} [results]
 */

/** @param {string} task */
export const pluginOf = (task) => task.split(".")[0];

/** @param {string} text */
export const size = (text) => Buffer.byteLength(text);

/**
 * @param {string} what
 * @param {string} name
 */
export function checkName(what, name) {
  if (name === "") throw new Invalid(`the ${what} is empty`);
  if (size(name) > MAX_NAME) {
    throw new Invalid(`the ${what} is ${size(name)} bytes, past the limit of ${MAX_NAME} for a name or key`);
  }
  if (["job id", "queue", "tenant", "step name", "signal name"].includes(what) && /\p{Cc}/u.test(name)) {
    throw new Invalid(`${what} ${JSON.stringify(name)} holds a control character`);
  }
  return name;
}

/**
 * Gives the task in full, with `.main` spelled out.
 * @param {string} task
 */
export function checkTask(task) {
  const parts = checkName("task", task).split(".");
  if (!parts.every((part) => /^[\p{Alphabetic}\p{N}_-]+$/u.test(part))) {
    throw new Invalid(`task ${JSON.stringify(task)} is not \`plugin.task\`, made of letters, digits, \`_\` and \`-\``);
  }
  return parts.length > 1 ? task : checkName("task", `${task}.main`);
}

/**
 * Gives a copy, since a node has its own bytes whatever the handler later does to these.
 * @param {string} what
 * @param {Uint8Array} value
 */
export function checkSize(what, value) {
  if (value.length > MAX_PAYLOAD) {
    throw new TooLarge(`${what} is ${value.length} bytes, past the limit of ${MAX_PAYLOAD} (\`limits.payload\`)`);
  }
  return new Uint8Array(value);
}

/**
 * Each reads one field of a job, and gives `undefined` for a value of the wrong type.
 * @type {Record<string, (value: any) => unknown>}
 */
const FIELDS = {
  task: checkTask,
  id: nameReader("job id"),
  queue: nameReader("queue"),
  group: nameReader("group"),
  unique: nameReader("unique key"),
  delay: readDuration,
  timeout: readDuration,
  unique_for: readDuration,
  debounce: readDuration,
  debounce_max: readDuration,
  expires_in: readDuration,
  run_at: readTime,
  expires_at: readTime,
  tenant: nameReader("tenant"),
  cost: readCount,
  priority: (value) => (Number.isInteger(value) && value === (value | 0) ? value : undefined),
  max_attempts: readCount,
  exclusive: (value) => (value === "cluster" || value === "partition" ? value : undefined),
  headers: readHeaders,
  results: (value) => (typeof value === "boolean" ? value : undefined),
};

/**
 * Reads a follow-up as the SDK has written it.
 * @param {string} text
 * @param {Uint8Array} payload
 * @param {number} now
 * @returns {Omit<NewJob, "id" | "queue"> & Partial<NewJob>}
 */
export function parseJob(text, payload, now) {
  if (size(text) > MAX_FIELDS) throw new TooLarge("the follow-up, without its payload, is past the limit of 1 MiB");
  /** @type {any} */
  const job = { headers: {} };
  for (const [name, value] of Object.entries(parseJson(text))) {
    if (!Object.hasOwn(FIELDS, name)) throw new Invalid(`unknown field \`${name}\``);
    if (value === null) continue;
    job[name] = FIELDS[name](value);
    if (job[name] === undefined) throw new Invalid(`\`${name}\` cannot be ${value}`);
  }
  job.payload = checkSize("the payload", payload);
  checkOptions(job, now);
  return job;
}

/**
 * @param {NewJob} job
 * @param {number} now
 */
function checkOptions(job, now) {
  const headerBytes = size(Object.entries(job.headers).flat().join(""));
  /** @type {[unknown, string][]} */
  const faults = [
    ["delay" in job && "run_at" in job, "give `delay` or `run_at`, not both"],
    [(job.run_at ?? now) > now + LONGEST, "`run_at` is past the limit of 100 years from now"],
    [job.exclusive && job.group, "an exclusive job has no group: give `exclusive` or `group`, not both"],
    ["unique_for" in job && !job.unique, "`unique_for` needs a `unique` key"],
    ...debounceFaults(job),
    ...expiryFaults(job, now),
    [job.cost === 0, "`cost` must be at least 1"],
    [job.max_attempts === 0, "`max_attempts` must be at least 1"],
    [job.timeout === 0, "`timeout` must be longer than zero"],
    [
      Object.keys(job.headers).some((name) => size(name) > MAX_NAME),
      `a header's name is past the limit of ${MAX_NAME} bytes for a name or key`,
    ],
    [headerBytes > MAX_HEADERS, `the headers are ${headerBytes} bytes, past the limit of ${MAX_HEADERS}`],
  ];
  const fault = faults.find(([applies]) => applies);
  if (fault) throw new Invalid(fault[1]);
}

/**
 * @param {NewJob} job
 * @returns {[unknown, string][]}
 */
function debounceFaults(job) {
  if (job.debounce === undefined) return [["debounce_max" in job, "`debounce_max` needs `debounce`"]];
  return [
    [!job.unique, "`debounce` needs a `unique` key, which says what counts as the same job"],
    ["unique_for" in job, "give `debounce` or `unique_for`, not both: `unique_for` would drop later updates"],
    [(job.debounce_max ?? Infinity) < job.debounce, "`debounce_max` must be at least as long as `debounce`"],
    ["delay" in job || "run_at" in job, "`debounce` decides when the job starts, so it takes no `delay` or `run_at`"],
  ];
}

/**
 * @param {NewJob} job
 * @param {number} now
 * @returns {[unknown, string][]}
 */
function expiryFaults(job, now) {
  const { run_at: runAt, expires_in: expiresIn = Infinity, expires_at: expiresAt } = job;
  const wait = runAt === undefined ? (job.delay ?? job.debounce ?? 0) : runAt - now;
  const expiresFirst = expiresIn <= wait || (expiresAt ?? Infinity) <= (runAt ?? -Infinity);
  const start = ["run_at", "delay", "debounce"].find((field) => field in job);
  return [
    ["expires_in" in job && "expires_at" in job, "give `expires_in` or `expires_at`, not both"],
    [expiresIn === 0, "`expires_in` must be longer than zero"],
    [expiresFirst, `the job would expire before its \`${start}\` lets it start`],
    [(expiresAt ?? now) > now + LONGEST, "`expires_at` is past the limit of 100 years from now"],
  ];
}

/** @param {number} value */
function readCount(value) {
  return Number.isInteger(value) && value === value >>> 0 ? value : undefined;
}

/** @param {string} what */
function nameReader(what) {
  return (/** @type {unknown} */ value) => {
    const isName = typeof value === "string" || typeof value === "bigint" || Number.isSafeInteger(value);
    return isName ? checkName(what, String(value)) : undefined;
  };
}

/** @param {string} text */
function readDuration(text) {
  const duration = Number.parseInt(text, 10);
  if (duration > LONGEST) throw new Invalid(`${JSON.stringify(text)} is past the limit of 100 years`);
  return duration;
}

/** @param {unknown} text */
function readTime(text) {
  const time = typeof text === "string" && /^\d{4}-.*(Z|[+-]\d\d:\d\d)$/i.test(text) ? Date.parse(text) : NaN;
  if (!Number.isNaN(time)) return time;
  throw new Invalid(`"${text}" is not an RFC 3339 time with an offset, such as 2027-01-31T09:00:00Z`);
}

/** @param {object} headers */
function readHeaders(headers) {
  if (typeof headers !== "object" || Array.isArray(headers)) return undefined;
  const entries = Object.entries(headers);
  const wrong = entries.find(([, value]) => !["string", "number", "bigint"].includes(typeof value));
  if (wrong) throw new Invalid(`the header ${wrong[0]} must be a string or a number`);
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value)]));
}
