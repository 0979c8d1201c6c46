// Runs a handler once, and turns the way that it ends into an answer.

import { Fatal, Retry, Snooze } from "../src/errors.js";
import { failure } from "../src/failure.js";
import { raw as markRaw, serve } from "../src/tasks.js";
import { Context, PendingEffects } from "./context.js";
import { VERSION, wellFormed, writeBytes } from "./protocol.js";

/** @import { Answer, Delivery, Job } from "./protocol.js" */

/** @typedef {(ctx: Context, payload: any) => unknown} Handler */
/** @typedef {(error: unknown, job: Job) => unknown} ErrorHook */

const MAX_ERROR = 16 * 1024;

/**
 * Marks a handler whose payload is its exact bytes, and not JSON. It is the plugins' `raw`, typed for this context.
 * @type {<H extends (ctx: Context, payload: Uint8Array) => unknown>(handler: H) => H}
 */
export const raw = /** @type {any} */ (markRaw);

/**
 * @param {Handler | undefined} handler
 * @param {Delivery} delivery
 * @param {ErrorHook} onError
 * @returns {Promise<Answer>}
 */
export async function runAttempt(handler, delivery, onError) {
  if (!handler) return { version: VERSION, outcome: "unknown_task", log: [] };
  const effects = new PendingEffects();
  let ending;
  try {
    /** @type {any} `serve` only hands the context on, so it takes this kind too. */
    const call = { handler, ctx: new Context(delivery, effects) };
    ending = succeeded(await serve(call.handler, call.ctx, delivery.payload), effects);
  } catch (error) {
    if (![Fatal, Retry, Snooze].some((kind) => error instanceof kind)) await reportError(onError, error, delivery.job);
    ending = failed(error);
  }
  effects.isAnswered = true;
  return { version: VERSION, ...ending, log: [...effects.log.lines] };
}

/** @typedef {Omit<Answer, "version" | "log">} Ending */

/**
 * @param {Uint8Array} result
 * @param {PendingEffects} effects
 * @returns {Ending}
 */
function succeeded(result, { followUps, thenJob }) {
  // oxlint-disable-next-line no-thenable -- The field holds a job, and never a function.
  return { outcome: "succeeded", ...writeBytes("result", result), follow_ups: followUps, then: thenJob };
}

/**
 * @param {unknown} error
 * @returns {Ending}
 */
function failed(error) {
  const { tag, val } = failure(error, "");
  if (tag === "snooze" || tag === "throttle") return { outcome: tag, after_ms: val };
  if (tag === "fatal") return { outcome: tag, error: wellFormed(val, MAX_ERROR) };
  return { outcome: tag, error: wellFormed(val.message, MAX_ERROR), after_ms: val.afterMs };
}

/**
 * A hook that fails must not cost the job its answer.
 * @param {ErrorHook} onError
 * @param {unknown} error
 * @param {Job} job
 */
async function reportError(onError, error, job) {
  try {
    await onError(error, job);
  } catch (hookError) {
    console.error("the `onError` of Thallo's receiver failed:", hookError);
  }
}
