// What a caller holds of a job that it has enqueued.

import { conflict, JobCancelled, JobDead } from "./errors.js";

/** @import { Job, ResultOptions } from "./types.js" */

/**
 * @template [Result=unknown]
 * @template {boolean | undefined} [Duplicate=boolean]
 */
export class JobHandle {
  #waitForEnd;

  /**
   * A client makes these.
   * @param {string} id
   * @param {Duplicate} duplicate
   * @param {(id: string, options: ResultOptions) => Promise<Job>} waitForEnd
   * @param {string} [otherTask]
   */
  constructor(id, duplicate, waitForEnd, otherTask) {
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
     * The task of the job that holds this one's `unique` key, if it is another task. `result` then throws `Conflict`.
     * @readonly
     */
    this.otherTask = otherTask;
    this.#waitForEnd = waitForEnd;
  }

  /**
   * Waits for the job to end, and gives its result. Throws `JobDead`, `JobCancelled`, `ResultTimeout` or `Conflict`.
   * @param {ResultOptions} [options]
   * @returns {Promise<Result>}
   */
  async result(options = {}) {
    if (this.otherTask !== undefined) {
      const holder = `job ${this.id} of another task, ${this.otherTask}`;
      throw conflict(`${holder}, holds that unique key, so there is no result to wait for`);
    }
    const job = await this.#waitForEnd(this.id, options);
    if (job.state === "dead") throw new JobDead(`job ${job.id} (${job.task}) is dead: ${job.error}`, job);
    if (job.state === "cancelled") {
      throw new JobCancelled(`job ${job.id} (${job.task}) was cancelled${job.error === "expired" ? ": expired" : ""}`, job);
    }
    return /** @type {Result} */ (job.result ?? null);
  }
}

/** @param {{ state: string }} job */
export function hasEnded({ state }) {
  return state === "succeeded" || state === "dead" || state === "cancelled";
}
