// The children that a job has called, and an attempt's use of them.

import { hasEnded } from "../client/handle.js";
import { encoder } from "../src/codec.js";
import { Invalid, TooLarge } from "../src/errors.js";
import { OVERHEAD } from "./effects.js";
import { checkName } from "./rules.js";

/** @import { Child, Ended } from "thallo:plugin/children@1.1.0" */
/** @import { Attempt } from "./attempt.js" */
/** @import { AdoptedJob, Budget, PendingFollowUps, Steps } from "./effects.js" */
/** @import { JobRecord } from "./records.js" */

const MAX_CHILDREN = 100_000;
/** How many jobs with a group a chain of calls may have. */
const MAX_HELD_GROUPS = 100;
const PAGE_SIZE = 1000;

/**
 * How a job has ended, as its parent or a `then` job reads it.
 * @param {JobRecord} record
 * @returns {Ended}
 */
export function endOf({ id, state, error, runs }) {
  if (state === "succeeded") return { id, state, value: runs.at(-1)?.resultBytes ?? new Uint8Array() };
  if (state === "dead") return { id, state, value: encoder.encode(error) };
  return { id, state: "cancelled", value: new Uint8Array() };
}

/** The children of one call, and the first end of each. */
export class Call {
  /** @type {JobRecord[]} They are added once the attempt that made the call has ended. */
  children = [];
  /** Set by a retry of the parent, whose next attempt then looks again at the children that had not succeeded. */
  isStale = false;
  /** @type {Map<JobRecord, Ended>} */
  #ends = new Map();

  /** @param {number} count */
  constructor(count) {
    this.count = count;
  }

  get isOver() {
    return this.#ends.size === this.count;
  }

  /** @param {JobRecord} child */
  noteEnd(child) {
    if (!this.#ends.has(child)) this.#ends.set(child, endOf(child));
  }

  /** Gives `undefined` while any child has not ended. */
  read() {
    if (this.isStale) {
      for (const child of this.children) {
        this.#ends.delete(child);
        if (hasEnded(child)) this.noteEnd(child);
      }
      this.isStale = false;
    }
    return this.isOver ? this.children.map((child) => /** @type {Ended} */ (this.#ends.get(child))) : undefined;
  }
}

/** The interface `children` of the WIT. */
export class PendingChildren {
  /**
   * The call that this attempt was the first to make. Its children are stored as the job begins to wait.
   * @type {{ call: Call, jobs: AdoptedJob[] } | undefined}
   */
  started;
  #attempt;
  #steps;
  #followUps;
  #budget;

  /**
   * @param {Attempt} attempt
   * @param {Steps} steps
   * @param {PendingFollowUps} followUps
   * @param {Budget} budget
   */
  constructor(attempt, steps, followUps, budget) {
    this.#attempt = attempt;
    this.#steps = steps;
    this.#followUps = followUps;
    this.#budget = budget;
  }

  /**
   * @param {string} name
   * @param {Child[]} children
   * @returns {Ended[] | undefined}
   */
  call(name, children) {
    checkName("step name", name);
    if (this.#steps.suspension) return undefined;
    this.#steps.beginWait("call children");
    this.#steps.takeName(name);
    const earlier = this.#attempt.calls.get(name);
    if (earlier && earlier.count !== children.length) {
      const why = `it had ${earlier.count} children, and now has ${children.length}`;
      throw new Invalid(`the result of the call ${JSON.stringify(name)} does not decode: ${why}`);
    }
    if (children.length === 0) return [];
    const call = earlier ?? this.#start(name, children);
    const ends = call.read();
    if (ends) this.#budget.spend(ends.reduce((sum, { value }) => sum + value.length + OVERHEAD, 0));
    else this.#steps.suspension = { reason: "children", name, until: Infinity, isOver: () => call.isOver };
    return ends?.map(withOwnBytes);
  }

  /** @param {bigint} start */
  results(start) {
    const { results } = this.#attempt;
    if (!results) throw new Invalid("`results` is only for a job that `then` made with `results: true`");
    return results.slice(Number(start), Number(start) + PAGE_SIZE).map(withOwnBytes);
  }

  /**
   * @param {string} name
   * @param {Child[]} children
   */
  #start(name, children) {
    if (children.length > MAX_CHILDREN) throw new TooLarge(`the call is past the limit of ${MAX_CHILDREN} children`);
    const heads = [this.#attempt.job, ...this.#attempt.callers].filter(({ group }) => group !== undefined);
    if (heads.length > MAX_HELD_GROUPS) {
      throw new TooLarge(`the chain of calls is past the limit of ${MAX_HELD_GROUPS} jobs with a group`);
    }
    const jobs = children.map(({ job, payload }) => this.#followUps.newChild(job, payload));
    for (const { queue, group } of jobs.map(({ spec }) => spec)) {
      if (!heads.some((head) => head.queue === queue && head.group === group)) continue;
      throw new Invalid(`a child cannot join the group ${JSON.stringify(group)}: a job that waits for it is that group's head`);
    }
    this.started = { call: new Call(jobs.length), jobs };
    this.#attempt.calls.set(name, this.started.call);
    return this.started.call;
  }
}

/**
 * A result that is not JSON reaches the handler as bytes, which it may change.
 * @param {Ended} ended
 */
function withOwnBytes(ended) {
  return { ...ended, value: new Uint8Array(ended.value) };
}
