// Lets concurrent calls of `enqueue` share requests.

import { onAbort } from "./abort.js";
import { conflict, copyError, Refused, ThalloError, Unauthorized } from "./errors.js";
import { countThatFit, enqueueRequest, refusedJob } from "./requests.js";
import { currentSpan, inSharedSpan } from "./trace.js";
import { isTransient } from "./transport.js";

/** @import { Stored } from "./answers.js" */
/** @import { EncodedJob } from "./new-job.js" */
/** @import { Transport } from "./transport.js" */

/**
 * A call that waits for its receipt.
 * @typedef {object} Call
 * @property {string} json
 * @property {number} size
 * @property {number} calledAt
 * @property {import("./trace.js").Span | undefined} span
 * @property {boolean} isSettled
 * @property {(receipt: Stored) => void} resolve
 * @property {(error: unknown) => void} reject
 * @property {(() => void) | undefined} unlink Stops listening to its signal.
 */

/**
 * Sends one queue's jobs, one request at a time, so that they keep their order. The first request leaves as soon as
 * the caller's synchronous code has ended, and the calls that are made while it is under way share the next.
 */
export class Batcher {
  #transport;
  /** @type {Call[]} */
  #waiting = [];

  /**
   * @param {Transport} transport
   * @param {() => void} onIdle Called once every call is settled. The batcher then takes no more.
   */
  constructor(transport, onIdle) {
    this.#transport = transport;
    /** Resolves after `onIdle`. */
    this.finished = this.#run(onIdle);
  }

  /**
   * @param {EncodedJob} job
   * @param {AbortSignal | undefined} signal
   * @returns {Promise<Stored>}
   */
  add({ json, size }, signal) {
    return new Promise((resolve, reject) => {
      const [calledAt, span] = [performance.now(), currentSpan()];
      /** @type {Call} */
      const call = { json, size, calledAt, span, isSettled: false, resolve, reject, unlink: undefined };
      if (signal) call.unlink = onAbort(signal, (reason) => settle(call).reject(reason));
      this.#waiting.push(call);
    });
  }

  /** @param {() => void} onIdle */
  async #run(onIdle) {
    await Promise.resolve();
    while (this.#waiting.length > 0) {
      const calls = this.#waiting.splice(0, countThatFit(this.#waiting, 0));
      await this.#send(calls);
    }
    onIdle();
  }

  /** @param {Call[]} taken */
  async #send(taken) {
    const calls = taken.filter((call) => !call.isSettled);
    if (calls.length === 0) return;
    const request = enqueueRequest(calls);
    // There is no need to go on once every caller has aborted.
    request.beforeRetry = () => (calls.every((call) => call.isSettled) ? [] : undefined);
    try {
      const receipts = await inSharedSpan(calls, () => this.#transport.send(request));
      for (const [index, receipt] of receipts.entries()) {
        if (receipt.conflict === undefined) settle(calls[index]).resolve(receipt);
        else settle(calls[index]).reject(conflict(receipt.conflict));
      }
    } catch (error) {
      if (calls.length > 1 && mayConcernOnlySomeJobs(error)) await this.#sendTheRest(calls, error);
      else this.#fail(calls, error);
    }
  }

  /**
   * After a refusal, fails only the call whose job was refused.
   * @param {Call[]} calls
   * @param {Refused | Unauthorized} error
   */
  async #sendTheRest(calls, error) {
    const refused = refusedJob(error);
    if (refused && refused.index < calls.length) {
      settle(calls[refused.index]).reject(copyError(error, { message: refused.why }));
      this.#waiting = calls.concat(this.#waiting);
    } else {
      // The refusal gives no index, as when the request was too large for a proxy. Halving it finds the cause.
      const half = Math.ceil(calls.length / 2);
      await this.#send(calls.slice(0, half));
      await this.#send(calls.slice(half));
    }
  }

  /**
   * While the node is away, calls that have already waited for long fail too, so that the delays do not add up.
   * @param {Call[]} calls
   * @param {unknown} error
   */
  #fail(calls, error) {
    for (const call of calls) settle(call).reject(error instanceof ThalloError ? copyError(error) : error);
    if (!(error instanceof ThalloError && isTransient(error))) return;
    const longAgo = performance.now() - this.#transport.timeout;
    for (const call of this.#waiting.filter(({ calledAt }) => calledAt < longAgo)) {
      settle(call).reject(copyError(error, { mayHaveActed: false }));
    }
  }
}

/**
 * @param {unknown} error
 * @returns {error is Refused | Unauthorized}
 */
function mayConcernOnlySomeJobs(error) {
  // A node ends its message so when the token may enqueue, but not one of these jobs.
  return error instanceof Refused || (error instanceof Unauthorized && error.message.endsWith("nothing was stored"));
}

/** @param {Call} call */
function settle(call) {
  call.isSettled = true;
  call.unlink?.();
  return call;
}
