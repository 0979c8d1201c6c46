// What a caller holds of a job that it has enqueued.

import { conflict, JobCancelled, JobDead } from "./errors.js";

/** @import { CallOptions, Job, ResultOptions, SignalOptions, SignalReceipt } from "./types.js" */

/**
 * What a handle asks of its client.
 * @typedef {object} JobCalls
 * @property {(id: string, options: ResultOptions) => Promise<Job>} waitForEnd
 * @property {(id: string, name: string, value: unknown, options?: SignalOptions & CallOptions) => Promise<SignalReceipt>} signal
 */

/**
 * @template [Result=unknown]
 * @template {boolean | undefined} [Duplicate=boolean]
 */
export class JobHandle {
  #calls;

  /**
   * A client makes these.
   * @param {string} id
   * @param {Duplicate} duplicate
   * @param {JobCalls} calls
   * @param {string} [otherTask]
   */
  constructor(id, duplicate, calls, otherTask) {
    /**
     * The job's id, or that of the job that it duplicates.
     * @readonly
     */
    this.id = id;
    /**
     * Whether the store already had a job with this id or `unique` key, and kept that one. An outbox cannot tell.
     * @readonly
     */
    this.duplicate = duplicate;
    /**
     * The task of the job that holds this one's `unique` key, if it is another task. The methods then throw `Conflict`.
     * @readonly
     */
    this.otherTask = otherTask;
    this.#calls = calls;
  }

  /**
   * Waits for the job to end, and gives its result. Throws `JobDead`, `JobCancelled`, `ResultTimeout` or `Conflict`.
   * @param {ResultOptions} [options]
   * @returns {Promise<Result>}
   */
  async result(options = {}) {
    this.#refuseOtherTask("there is no result to wait for");
    const job = await this.#calls.waitForEnd(this.id, options);
    if (job.state === "dead") throw new JobDead(`job ${job.id} (${job.task}) is dead: ${job.error}`, job);
    if (job.state === "cancelled") {
      throw new JobCancelled(`job ${job.id} (${job.task}) was cancelled${job.error === "expired" ? ": expired" : ""}`, job);
    }
    return /** @type {Result} */ (job.result ?? null);
  }

  /**
   * Sends the job a signal, as the client's `signal` does.
   * @param {string} name
   * @param {unknown} [value]
   * @param {SignalOptions & CallOptions} [options]
   * @returns {Promise<SignalReceipt>}
   */
  async signal(name, value, options) {
    this.#refuseOtherTask("there is no job to signal");
    return await this.#calls.signal(this.id, name, value, options);
  }

  /** @param {string} consequence */
  #refuseOtherTask(consequence) {
    if (this.otherTask === undefined) return;
    throw conflict(`job ${this.id} of another task, ${this.otherTask}, holds that unique key, so ${consequence}`);
  }
}

/** @param {{ state: string }} job */
export function hasEnded({ state }) {
  return state === "succeeded" || state === "dead" || state === "cancelled";
}
