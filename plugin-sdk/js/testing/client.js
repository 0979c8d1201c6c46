// A client that records jobs in memory. It is the real client, with a stand-in for the node and for the outbox.

import { Client, STAND_IN } from "../client/client.js";
import { fullName } from "../client/new-job.js";
import { toBytes } from "../src/codec.js";
import { FakeNode, shownBytes } from "./client-node.js";

/** @import * as types from "../client/types.js" */

/**
 * A job as a node would have got it, with only the fields that it was given. Its payload is what the handler would
 * get: plain JSON, or bytes. `table` is the outbox's, if it came through `enqueueIn`.
 * @template {types.TaskMap<Tasks>} [Tasks=types.AnyTasks]
 * @typedef {types.NewJob<Tasks> & { id: string, queue: string, table?: string }} EnqueuedJob
 */

/**
 * A `Client` that needs no node. It runs no job: the test says how each one ends.
 * @template {types.TaskMap<Tasks>} [Tasks=types.AnyTasks]
 * @extends {Client<Tasks>}
 */
export class FakeClient extends Client {
  #node;

  /**
   * It takes the real client's arguments, so that a module mock can put it in that one's place. It never connects.
   * @param {string | URL} [url]
   * @param {types.ClientOptions} [options]
   */
  constructor(url = "http://fake.invalid", options = {}) {
    const node = new FakeNode();
    super(url, Object.assign({ [STAND_IN]: node }, options));
    this.#node = node;
  }

  /**
   * The jobs that were stored, in order. Duplicates and conflicts are left out, and a debounced job has its last payload.
   * @returns {EnqueuedJob<Tasks>[]}
   */
  get enqueued() {
    return [...this.#node.enqueued];
  }

  /**
   * The signals that jobs have taken, in order. Each `id` is the job's. Duplicates are left out.
   * @returns {{ id: string, name: string, value: unknown }[]}
   */
  get signals() {
    return [...this.#node.signals];
  }

  /**
   * The recorded jobs of one task.
   * @template {keyof Tasks & string} Name
   * @param {Name} task
   * @returns {(EnqueuedJob<Tasks> & { payload: Tasks[Name]["payload"] })[]}
   */
  enqueuedFor(task) {
    return this.#node.enqueued.filter((job) => job.task === fullName(task));
  }

  /**
   * Makes the task's jobs succeed: those that have not ended, and those that come later.
   * @template {keyof Tasks & string} Name
   * @param {Name} task
   * @param {Tasks[Name]["result"]} [result]
   */
  succeed(task, result) {
    this.#node.setOutcome(task, { state: "succeeded", ...shownBytes("result", toBytes(result, "the result")) });
  }

  /**
   * Makes the task's jobs dead: those that have not ended, and those that come later.
   * @param {keyof Tasks & string} task
   * @param {string} error
   */
  fail(task, error) {
    this.#node.setOutcome(task, { state: "dead", error });
  }

  /** Forgets the jobs, the signals, the outcomes, the schedules, and the tenants' limits and pauses. */
  clear() {
    this.#node.clear();
  }

  /**
   * Nothing happens in a fake's cluster, so the events end at once.
   * @override
   * @param {types.EventFilter & types.CallOptions} [_filter]
   * @returns {Promise<AsyncGenerator<types.ClusterEvent, void, undefined>>}
   */
  async events(_filter) {
    return (async function* () {})();
  }
}
