// Waits for jobs to end.

import { linkedController, onAbort, sleep } from "./abort.js";
import { conflict, NotFound, ResultTimeout } from "./errors.js";
import { hasEnded } from "./handle.js";
import { idConflict, refusal } from "./new-job.js";
import { jobRequest } from "./requests.js";
import { isTransient } from "./transport.js";

/** @import { Transport } from "./transport.js" */
/** @import { Job, ResultOptions } from "./types.js" */

/**
 * Where a job was sent. One in an outbox reaches the store later, and may never do so if it has a `unique` key.
 * @typedef {"store" | "outbox" | "outbox, unique"} Origin
 */

/** Each wait takes a connection. More waits than this take turns. */
const MOST_CONNECTIONS = 256;
/** How long one request waits, which is also the length of a turn. */
const TURN_MS = 1000;
/** The same while other waits are in line. */
const CROWDED_TURN_MS = 100;
/** The last request of a wait gets this long for its turn to come, and for its way there and back. */
const GRACE_MS = TURN_MS + 1000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const NOT_ARRIVED =
  "has not come from the outbox: its transaction is open or was rolled back, no node feeds its queue, " +
  "or it was a duplicate of another job's `unique` key";

export class Waiter {
  #transport;
  #closing;
  #connections = 0;
  /** @type {Set<() => void>} */
  #inLine = new Set();

  /**
   * @param {Transport} transport
   * @param {AbortSignal} closing
   */
  constructor(transport, closing) {
    this.#transport = transport;
    this.#closing = closing;
  }

  /**
   * @param {string} id
   * @param {ResultOptions} options
   * @param {Origin} origin
   * @param {string} [task] For an outbox's job whose id the caller chose, since a job of another task may have that id.
   * @returns {Promise<Job>}
   */
  async untilEnded(id, { timeout = Infinity, signal }, origin, task) {
    checkTimeout(timeout, origin);
    const deadline = performance.now() + timeout;
    const left = () => deadline - performance.now();
    let mayBeAbsent = origin !== "store";
    let standing = "could not be looked up";
    /** @type {unknown} */
    let outage;
    const timedOut = () => outage ?? new ResultTimeout(`after ${timeout} ms, job ${id} ${standing}`);
    const stop = linkedController([signal, this.#closing]);
    const limit = timeout + GRACE_MS;
    const timer = limit <= LONGEST_TIMER_MS ? setTimeout(() => stop.abort(timedOut()), limit) : undefined;
    /** @param {unknown} failure */
    const beforeRetry = (failure) => void (outage = failure);
    try {
      for (let pause = 25; ; pause = Math.min(pause * 2, 500)) {
        try {
          // The job's task is checked before any wait, so that no caller waits for another task's job to end.
          const wait = task !== undefined && mayBeAbsent ? () => 0 : left;
          const job = await this.#waitOneTurn({ ...jobRequest(id, stop.signal), beforeRetry }, wait, stop.signal);
          if (task !== undefined && job.task !== task) throw conflict(idConflict(job));
          if (hasEnded(job)) return job;
          standing = `is still ${job.state}${job.error ? `: ${job.error}` : ""}`;
          [mayBeAbsent, outage] = [false, undefined];
        } catch (error) {
          // A caller who gave a timeout waits that long for a node that is restarting, too.
          if (timeout !== Infinity && isTransient(error)) outage = error;
          else if (mayBeAbsent && error instanceof NotFound) [standing, outage] = [NOT_ARRIVED, undefined];
          else throw error;
        }
        if (left() <= 0) throw timedOut();
        // A node that is stopping answers at once, as does one that lacks the job.
        await sleep(Math.min(mayBeAbsent || outage ? pause : 10, left()), stop.signal);
      }
    } finally {
      clearTimeout(timer);
      stop.release();
    }
  }

  /**
   * @param {import("./transport.js").Request<Job>} request
   * @param {() => number} left The milliseconds that are left.
   * @param {AbortSignal} signal
   */
  async #waitOneTurn(request, left, signal) {
    await this.#takeConnection(signal);
    try {
      const wait = Math.ceil(Math.min(left(), this.#inLine.size > 0 ? CROWDED_TURN_MS : TURN_MS));
      const path = wait > 0 ? `${request.path}?wait=${wait}ms` : request.path;
      return await this.#transport.send({ ...request, path, wait: Math.max(wait, 0) });
    } finally {
      const [next] = this.#inLine;
      if (next) next();
      else this.#connections--;
    }
  }

  /**
   * @param {AbortSignal} signal
   * @returns {Promise<void>}
   */
  #takeConnection(signal) {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      if (this.#connections < MOST_CONNECTIONS) {
        this.#connections++;
        resolve();
        return;
      }
      const take = () => {
        this.#inLine.delete(take);
        unlink?.();
        resolve();
      };
      const unlink = onAbort(signal, (reason) => {
        this.#inLine.delete(take);
        reject(reason);
      });
      this.#inLine.add(take);
    });
  }
}

/**
 * @param {unknown} timeout
 * @param {Origin} origin
 */
function checkTimeout(timeout, origin) {
  if (typeof timeout !== "number" || !(timeout >= 0)) {
    throw refusal("the `timeout` of `result` must be a number of milliseconds, and not negative");
  }
  if (timeout === Infinity && origin === "outbox, unique") {
    throw refusal("give `result` a timeout: an outbox's job is never stored if another job holds its `unique` key");
  }
}
