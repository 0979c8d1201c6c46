// From what a handler threw to what the node should do with its job.

import { ChildError, Fatal, Invalid, Retry, Snooze, Throttle, TooLarge } from "./errors.js";
import { explain } from "./report.js";

/**
 * The `failure` of the WIT, or a throttle. Each is also an `outcome` of a job in a batch.
 * @typedef {{ tag: "snooze", val: number }
 *   | { tag: "throttle", val: number }
 *   | { tag: "fatal", val: string }
 *   | { tag: "retry", val: { message: string, afterMs?: number } }} Failure
 */

/** A node knows these errors by their first words, and counts them toward the rollback of a plugin's new version. */
const SAVED_VALUE_ERROR = /^the (result of the (step|call)|value of the signal) ".*" does not decode: /s;

/**
 * @param {unknown} error
 * @param {string} prefix Says where the error came from, if not from the handler.
 * @returns {Failure}
 */
export function failure(error, prefix) {
  if (error instanceof Throttle) return { tag: "throttle", val: error.delay };
  if (error instanceof Snooze) return { tag: "snooze", val: error.delay };
  if (error instanceof Fatal) return { tag: "fatal", val: error.message };
  if (error instanceof Invalid && SAVED_VALUE_ERROR.test(error.message)) {
    return { tag: "fatal", val: explain(error).slice(`${error.name}: `.length) };
  }
  if (error instanceof Invalid || error instanceof TooLarge || error instanceof ChildError) {
    return { tag: "fatal", val: prefix + explain(error) };
  }
  if (error instanceof Retry) return { tag: "retry", val: { message: error.message, afterMs: error.after } };
  return { tag: "retry", val: { message: prefix + explain(error) } };
}
