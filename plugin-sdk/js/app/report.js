// An answer in the form that a test wants.

import { fromJson } from "../src/codec.js";
import { readBytes } from "./protocol.js";

/** @import { Answer, LogLine } from "./protocol.js" */

/**
 * A follow-up, with the other fields that the handler gave it as the node names them.
 * @typedef {{ task: string, id?: string, payload: any, [field: string]: unknown }} FollowUp
 */

/**
 * How an attempt ended. A result or a payload is its JSON's value, or bytes if it is not JSON.
 * @typedef {object} Report
 * @property {Answer["outcome"]} outcome
 * @property {any} result
 * @property {string} [error]
 * @property {number} [after] The milliseconds of a `Snooze` or a `Throttle`, or of a `Retry` that has them.
 * @property {FollowUp[]} followUps
 * @property {FollowUp} [then]
 * @property {LogLine[]} log
 */

/**
 * @param {Answer} answer
 * @returns {Report}
 */
export function toReport(answer) {
  return {
    outcome: answer.outcome,
    result: answer.outcome === "succeeded" ? value(answer, "result") : undefined,
    error: answer.error,
    after: answer.after_ms,
    followUps: (answer.follow_ups ?? []).map(followUp),
    // oxlint-disable-next-line no-thenable -- The field holds a job, and never a function.
    then: answer.then && followUp(answer.then),
    log: answer.log,
  };
}

/** @param {Record<string, any>} job */
function followUp(job) {
  const fields = Object.entries(job).filter(([name]) => !name.startsWith("payload_"));
  return { ...Object.fromEntries(fields), task: job.task, payload: value(job, "payload") };
}

/**
 * @param {object} message
 * @param {string} name
 */
function value(message, name) {
  const bytes = readBytes(message, name);
  try {
    return fromJson(bytes, name);
  } catch {
    return bytes;
  }
}
