// What the handler of an app task knows of its job, and what it can add to the answer.

import { parseJson } from "../src/codec.js";
import { Invalid } from "../src/errors.js";
import { encodeFollowUp } from "../src/follow-ups.js";
import { newId } from "./ids.js";
import { JobLog } from "./log.js";
import { writeBytes } from "./protocol.js";

/** @import { Options, ThenOptions } from "../src/follow-ups.js" */

const FIELDS = new Set(
  `task id queue group delay run_at priority unique unique_for debounce debounce_max tenant cost expires_in expires_at
  exclusive max_attempts timeout headers`.split(/\s+/),
);

/** What a handler has asked for so far. */
export class PendingEffects {
  log = new JobLog();
  /** @type {Record<string, any>[]} */
  followUps = [];
  /** @type {Record<string, any> | undefined} */
  thenJob;
  isAnswered = false;
}

/** A handler's link to its job. */
export class Context {
  #effects;

  /**
   * @param {import("./protocol.js").Delivery} delivery
   * @param {PendingEffects} effects
   */
  constructor({ job, parent, awaited }, effects) {
    this.#effects = effects;
    /** The job that is running. */
    this.job = job;
    /** The id of the job that enqueued this one. */
    this.parent = parent;
    /** In a job that `then` made, how many of the follow-ups ended in each way. */
    this.awaited = awaited;
    /** Writes to the job's log, which the node gets when the attempt ends. */
    this.log = effects.log.logger;
  }

  /**
   * Adds a job that is stored when this one succeeds, and gives its id.
   * @param {string} task `plugin.task`, or `.task` for this plugin's.
   * @param {unknown} [payload] JSON, unless it is a `Uint8Array`.
   * @param {Options} [options]
   */
  enqueue(task, payload, options = {}) {
    const job = this.#followUp(task, payload, options);
    job.id ??= newId();
    this.#effects.followUps.push(job);
    return String(job.id);
  }

  /**
   * Adds the one job that runs once all of this job's follow-ups have ended. The node chooses its id.
   * @param {string} task
   * @param {unknown} [payload]
   * @param {Omit<ThenOptions, "id" | "results">} [options]
   */
  // oxlint-disable-next-line no-thenable -- It has this name in every language. Awaiting a context throws `Invalid`.
  then(task, payload, options = {}) {
    const job = this.#followUp(task, payload, options);
    if ((job.delay ?? job.run_at) != null) throw new Invalid("a `then` job takes no `delay` or `runAt`: it can snooze");
    if (job.id != null) throw new Invalid("a `then` job takes no `id`: `unique` keeps it from being stored twice");
    if (job.debounce != null) throw new Invalid("a `then` job takes no `debounce`: it starts when the follow-ups end");
    if (this.#effects.thenJob) throw new Invalid("a job has one `then` at most");
    this.#effects.thenJob = job;
  }

  /**
   * @param {string} task
   * @param {unknown} payload
   * @param {Options} options
   * @returns {Record<string, any>}
   */
  #followUp(task, payload, options) {
    if (this.#effects.isAnswered) {
      throw new Invalid("this context's job has ended: await all work before the handler returns");
    }
    const [json, bytes] = encodeFollowUp(this.job, task, payload, options);
    const job = parseJson(json);
    // The node would refuse it too, but only after the rest of the handler has run.
    const unknown = Object.keys(job).find((name) => !FIELDS.has(name));
    if (unknown !== undefined) throw new Invalid(`a follow-up has no field \`${unknown}\``);
    return { ...job, ...writeBytes("payload", bytes) };
  }
}
