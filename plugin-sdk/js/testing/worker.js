// Takes jobs from a test node's queue, runs them alone or in batches, and settles them.

import { isBatch } from "../src/tasks.js";
import { pluginOf } from "./rules.js";

/** @import { AnyHandler, Attempt, CallResult, Share } from "./attempt.js" */
/** @import { Entry, Queue } from "./queue.js" */

const DEFAULT_BATCH_SIZE = 100;

/** The jobs cannot come to an end. Its `cause` is what the last handler threw, if anything. */
export class NeverEnds extends Error {
  name = "NeverEnds";
}

export class Worker {
  /** @type {Map<string, AnyHandler>} */
  handlers = new Map();
  /** @type {Map<string, number>} */
  batchSizes = new Map();
  #queue;
  #maxRuns;
  #call;
  #runs;

  /**
   * @param {Queue} queue
   * @param {number} maxRuns
   * @param {(handler: AnyHandler, attempts: Attempt[]) => Promise<CallResult>} call
   * @param {() => import("./records.js").Report[]} runs Gives the list to which the report of each settled run is added.
   */
  constructor(queue, maxRuns, call, runs) {
    this.#queue = queue;
    this.#maxRuns = maxRuns;
    this.#call = call;
    this.#runs = runs;
  }

  /** @param {string} task */
  handlerOf(task) {
    const handler = this.handlers.get(task);
    if (!handler) throw new Error(this.#lacks(task));
    return handler;
  }

  /**
   * Runs every job that comes due by that time.
   * @param {number} until
   */
  async runUntil(until) {
    const lastRun = this.#runs().length + this.#maxRuns;
    for (let entry; (entry = this.#queue.claim(until)); ) {
      const { task } = entry.spec;
      const size = isBatch(this.handlers.get(task)) ? (this.batchSizes.get(task) ?? DEFAULT_BATCH_SIZE) : 1;
      const calls = [this.#queue.fillBatch(entry, size)];
      try {
        if (this.#runs().length >= lastRun) throw this.#endless(entry);
        while (calls.length > 0) calls.splice(0, 1, ...(await this.#runCall(calls[0])));
      } catch (error) {
        this.#queue.handBack(calls.flat());
        throw error;
      }
    }
  }

  /**
   * Runs the jobs in one call, and settles them. If the batch has to be split instead, this gives its halves.
   * @param {Entry[]} entries
   * @returns {Promise<Entry[][]>}
   */
  async #runCall(entries) {
    const handler = this.handlers.get(entries[0].spec.task);
    if (!handler) {
      this.#park(entries[0]);
      return [];
    }
    const { shares, failure } = await this.#call(handler, entries.map(nextAttempt));
    // Any one job may have caused these. A snooze, and a retry with a delay, are meant for all.
    const splits = failure?.tag === "fatal" || (failure?.tag === "retry" && failure.val.afterMs === undefined);
    if (splits && entries.length > 1) {
      const half = Math.floor(entries.length / 2);
      return [entries.slice(0, half), entries.slice(half)];
    }
    for (const [index, share] of shares.entries()) this.#settle(entries[index], share);
    return [];
  }

  /**
   * @param {Entry} entry
   * @param {Share} share
   */
  #settle(entry, { report, steps, followUps, signals, children: { started } }) {
    this.#runs().push(report);
    this.#queue.settle(entry, report, steps.suspension);
    if (started) this.#queue.addChildren(entry, started.call, started.jobs.map(({ spec }) => spec));
    if (report.outcome !== "succeeded") return;
    this.#queue.addFollowUps(report.job.id, followUps.jobs.map(({ spec }) => spec), followUps.thenJob?.spec);
    for (const { id, name, value, isKnown } of signals.sent) {
      const target = this.#queue.entries.get(id);
      if (target && isKnown) this.#queue.signal(target, name, value);
    }
  }

  /** @param {Entry} entry */
  #park({ record }) {
    const plugin = pluginOf(record.task);
    if ([...this.handlers.keys()].some((task) => pluginOf(task) === plugin)) {
      throw new NeverEnds(`${this.#lacks(record.task)}, so a node would park the job for ever`);
    }
    Object.assign(record, { state: "parked", error: `there is no plugin ${plugin}.wasm` });
  }

  /** @param {string} task */
  #lacks(task) {
    const has = [...this.handlers.keys()].join(", ") || "none: add them with `TestNode.plugin`";
    return `the node has no task ${task} (it has ${has})`;
  }

  /** @param {Entry} entry */
  #endless(entry) {
    const last = this.#runs().at(-1);
    return new NeverEnds(
      `the jobs have not ended after ${this.#maxRuns} runs. The last was ${last?.job.task} (${last?.outcome}), and ` +
        `the next is ${entry.record.task}. If they go on for ever, use \`runFor\`; if not, raise \`maxRuns\``,
      { cause: last?.exception },
    );
  }
}

/**
 * @param {Entry} entry
 * @returns {Attempt}
 */
function nextAttempt({ record, spec, maxAttempts, steps, calls, inbox, caller, awaits }) {
  const { id, task, queue, group, tenant, headers, payload } = spec;
  const job = { id, task, queue, attempt: record.attempt + 1, maxAttempts, group, tenant, headers };
  const callers = [];
  for (let next = caller; next; next = next.entry.caller) callers.push(next.entry.spec);
  const { parent, awaited } = record;
  return { job, payload, steps, calls, inbox, callers, parent, awaited, results: awaits?.results };
}
