// The JSON that a node and an application exchange.

import { encoder } from "../src/codec.js";
import { exactDecoder, fromBase64, toBase64 } from "./bytes.js";

export const VERSION = 1;

/** @typedef {import("../src/context.js").Job} Job */
/** @typedef {{ succeeded: number, dead: number, cancelled: number, duplicates: number }} Ends */
/** @typedef {{ level: "error" | "warn" | "info" | "debug", message: string }} LogLine */

/**
 * One attempt at a job.
 * @typedef {object} Delivery
 * @property {Job} job
 * @property {string} [parent]
 * @property {Ends} [awaited]
 * @property {Uint8Array} payload
 */

/**
 * How an attempt ended, in the form that the node reads. A result is in the fields of `writeBytes`.
 * @typedef {object} Answer
 * @property {number} version
 * @property {"succeeded" | "retry" | "fatal" | "snooze" | "throttle" | "unknown_task"} outcome
 * @property {string} [error]
 * @property {number} [after_ms]
 * @property {Record<string, any>[]} [follow_ups]
 * @property {Record<string, any>} [then]
 * @property {LogLine[]} log
 */

/** A request that runs no handler. The node quotes the one line of text in the job's error. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} reason
   */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/**
 * `billing` alone means `billing.main`.
 * @param {string} task
 */
export function fullName(task) {
  return task.includes(".") ? task : `${task}.main`;
}

/**
 * @param {Uint8Array} body
 * @returns {Delivery}
 */
export function parseDelivery(body) {
  try {
    const request = parseJson(body);
    const version = field(request, "version", "number");
    if (version !== VERSION) {
      const reason = `the request has version ${version}, and this receiver reads ${VERSION}`;
      throw new Refusal(400, `${reason}: upgrade the thallo package`);
    }
    const job = field(request, "job", "object");
    return {
      job: {
        id: field(job, "id", "string"),
        task: field(job, "task", "string"),
        queue: field(job, "queue", "string"),
        attempt: field(job, "attempt", "number"),
        maxAttempts: field(job, "max_attempts", "number"),
        group: optionalField(job, "group", "string"),
        tenant: optionalField(job, "tenant", "string"),
        headers: field(job, "headers", "object"),
      },
      parent: optionalField(job, "parent", "string"),
      awaited: optionalField(job, "awaited", "object") && parseEnds(job.awaited),
      payload: readBytes(request, "payload"),
    };
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Refusal(400, `the body is not a job from Thallo: ${/** @type {Error} */ (error).message}`);
  }
}

/**
 * The bytes of a message's `NAME_text` or `NAME_base64`.
 * @param {object} message
 * @param {string} name
 * @returns {Uint8Array}
 */
export function readBytes(message, name) {
  const digits = optionalField(message, `${name}_base64`, "string");
  return digits === undefined ? encoder.encode(field(message, `${name}_text`, "string")) : fromBase64(digits);
}

/**
 * The field that carries these bytes exactly.
 * @param {string} name
 * @param {Uint8Array} bytes
 */
export function writeBytes(name, bytes) {
  try {
    return { [`${name}_text`]: exactDecoder.decode(bytes) };
  } catch {
    return { [`${name}_base64`]: toBase64(bytes) };
  }
}

/**
 * Text that UTF-8 can hold, which half of a surrogate pair is not.
 * @param {string} text
 * @param {number} maxLength
 */
export function wellFormed(text, maxLength) {
  return text.slice(0, maxLength).toWellFormed();
}

/** @param {Uint8Array} body */
function parseJson(body) {
  try {
    return JSON.parse(exactDecoder.decode(body));
  } catch {
    // The engine's own message quotes the body, which may be private and have several lines.
    throw new TypeError("it is not JSON");
  }
}

/** @param {object} awaited */
function parseEnds(awaited) {
  const names = ["succeeded", "dead", "cancelled", "duplicates"];
  return /** @type {Ends} */ (Object.fromEntries(names.map((name) => [name, field(awaited, name, "number")])));
}

/**
 * @param {any} message
 * @param {string} name
 * @param {"string" | "number" | "object"} type
 * @returns {any}
 */
function field(message, name, type) {
  const value = message?.[name];
  if (typeof value !== type || value === null || Array.isArray(value)) {
    throw new TypeError(`\`${name}\` is missing or has the wrong type`);
  }
  return value;
}

/** @type {typeof field} */
const optionalField = (message, name, type) => (message[name] == null ? undefined : field(message, name, type));
