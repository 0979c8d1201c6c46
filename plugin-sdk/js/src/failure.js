// From what a handler threw to what the node should do with its job.

import { Fatal, Invalid, Retry, Snooze, Throttle, TooLarge } from "./errors.js";
import { explain } from "./report.js";

/**
 * The `failure` of the WIT, or a throttle. Each is also an `outcome` of a job in a batch.
 * @typedef {{ tag: "snooze", val: number }
 *   | { tag: "throttle", val: number }
 *   | { tag: "fatal", val: string }
 *   | { tag: "retry", val: { message: string, afterMs?: number } }} Failure
 */

/**
 * @param {unknown} error
 * @param {string} prefix Says where the error came from, if not from the handler.
 * @returns {Failure}
 */
export function failure(error, prefix) {
  if (error instanceof Throttle) return { tag: "throttle", val: error.delay };
  if (error instanceof Snooze) return { tag: "snooze", val: error.delay };
  if (error instanceof Fatal) return { tag: "fatal", val: error.message };
  if (error instanceof Invalid || error instanceof TooLarge) return { tag: "fatal", val: prefix + explain(error) };
  if (error instanceof Retry) return { tag: "retry", val: { message: error.message, afterMs: error.after } };
  return { tag: "retry", val: { message: prefix + explain(error) } };
}
