// What a handler can ask of its node.

import { callChildren, readResults } from "./children.js";
import { encoder, text } from "./codec.js";
import { millis, Snooze } from "./errors.js";
import { encodeFollowUp } from "./follow-ups.js";
import { Http } from "./http.js";
import { Redis } from "./redis.js";
import { receiveSignal, sendSignal } from "./signals.js";
import { Database } from "./sql.js";
import { State } from "./state.js";
import { runStep } from "./steps.js";

/** @import { Options, ThenOptions } from "./follow-ups.js" */
/** @import * as typed from "./typed-tasks.js" */

/**
 * A job, without its payload.
 * @typedef {object} Job
 * @property {string} id The same on every attempt, so it can serve as an idempotency key.
 * @property {string} task
 * @property {string} queue
 * @property {number} attempt From 1.
 * @property {number} maxAttempts
 * @property {string} [group]
 * @property {string} [tenant] Whose job it is.
 * @property {Record<string, string>} headers
 */

/**
 * A handler's link to its job and its node. Only `step`, and a database's `transaction` and `once`, give promises.
 * @template [Tasks=typed.UntypedTasks] The types that `thallo plugin build` writes, joined by `&`. They type `call` and `callAll`.
 */
export class Context {
  #link;
  /** @type {Job | undefined} */
  #job;

  /** @param {import("./link.js").Link} link */
  constructor(link) {
    this.#link = link;
    /** The plugin's keys and values. */
    this.state = new State(link);
    /** Makes HTTP requests. */
    this.http = new Http(link);
  }

  /**
   * The job that is running. In a batch, each item has its own.
   * @returns {Job}
   */
  get job() {
    return (this.#job ??= this.#link.call((host) => toJob(host.job.current(), host.tenant.current())));
  }

  /**
   * The id of the job that enqueued this one.
   * @returns {string | undefined}
   */
  get parent() {
    return this.#link.call((host) => host.followUps.parent());
  }

  /**
   * In a job that `then` made, how many of the follow-ups ended in each way.
   * @returns {{ succeeded: number, dead: number, cancelled: number, duplicates: number } | undefined}
   */
  get awaited() {
    const ends = this.#link.call((host) => host.followUps.awaited());
    if (!ends) return undefined;
    return {
      succeeded: Number(ends.succeeded),
      dead: Number(ends.dead),
      cancelled: Number(ends.cancelled),
      duplicates: Number(ends.duplicates),
    };
  }

  /**
   * The database with this name in the plugin's `sql` table.
   * @param {string} name
   */
  sql(name) {
    return new Database(this.#link, name);
  }

  /**
   * The server with this name in the plugin's `redis` table.
   * @param {string} name
   */
  redis(name) {
    return new Redis(this.#link, name);
  }

  /**
   * A value of the plugin's `env` table, or the placeholder of one of its `secrets`. The node replaces a placeholder
   * in the headers and the query of a request to that secret's origins.
   * @param {string} name
   * @returns {string}
   */
  env(name) {
    return this.#link.call((host) => host.env.get(text(name, "a variable's name")));
  }

  /**
   * Signs `data` with the secret of that name.
   * @param {string} secret
   * @param {string} algorithm `sha1`, `sha256`, `sha384` or `sha512`. The web's spelling, as in `SHA-256`, works too.
   * @param {string | ArrayBuffer | ArrayBufferView} data A string is signed as UTF-8.
   * @returns {Uint8Array}
   */
  hmac(secret, algorithm, data) {
    const [name, hash, bytes] = [text(secret, "a secret's name"), text(algorithm, "an algorithm"), bytesToSign(data)];
    return this.#link.call((host) => host.secrets.hmac(name, hash, bytes));
  }

  /**
   * Tells operators that `done` of `total` units of work are finished.
   * @param {number} done
   * @param {number} total
   */
  progress(done, total) {
    this.#link.call((host) => host.progress.report(BigInt(Math.trunc(done)), BigInt(Math.trunc(total))));
  }

  /** The time by the store's clock. */
  now() {
    return new Date(Number(this.#link.call((host) => host.clock.nowMs())));
  }

  /**
   * Adds a job that is stored when this one succeeds, and gives its id. Refused inside a step.
   * @param {string} task `plugin.task`, or `.task` for this plugin's.
   * @param {unknown} [payload] JSON, unless it is a `Uint8Array`.
   * @param {Options} [options]
   */
  enqueue(task, payload, options = {}) {
    return this.#followUp("enqueue", task, payload, options);
  }

  /**
   * Adds the one job that runs once all of this job's follow-ups have ended, and gives its id.
   * @param {string} task
   * @param {unknown} [payload]
   * @param {ThenOptions} [options]
   */
  // oxlint-disable-next-line no-thenable -- It has this name in every language. Awaiting a context throws `Invalid`.
  then(task, payload, options = {}) {
    return this.#followUp("then", task, payload, options);
  }

  /**
   * Runs `work` and saves its result at once, as JSON. Later attempts get that result, and skip `work`.
   * @template T
   * @param {string} name
   * @param {() => T | Promise<T>} work
   * @returns {Promise<T>}
   */
  step(name, work) {
    return runStep(this.#link, name, work);
  }

  /**
   * Snoozes the job until `duration` has passed since it first came here. It is a step, named `name`.
   * @param {string} name
   * @param {number} duration In milliseconds.
   */
  wait(name, duration) {
    const ms = BigInt(millis(duration, "a wait"));
    const left = this.#link.call((host) => host.workflow.wait(text(name, "a step's name"), ms));
    if (left > 0) throw new Snooze(Number(left));
  }

  /**
   * Snoozes the job unless `time` has come.
   * @param {Date} time
   */
  waitUntil(time) {
    const left = millis(time.getTime() - this.now().getTime(), "the time left to wait");
    if (left > 0) throw new Snooze(left);
  }

  /**
   * The next value that was sent to this job under `name`. Until there is one, this throws `Waiting`, and the handler
   * runs again when it comes. Refused inside a step.
   * @template [Value=any]
   * @param {string} name
   * @param {number} [timeout] In milliseconds, from when the job first came here. By default it waits for ever.
   * @returns {Value | undefined} It is `undefined` only once the time is up.
   */
  signal(name, timeout) {
    return receiveSignal(this.#link, name, timeout);
  }

  /**
   * Sends a signal to the job `id` when this one succeeds. After that, the attempt cannot wait. Refused inside a step.
   * @param {string} id
   * @param {string} name
   * @param {unknown} [value] JSON, and not `null`.
   */
  sendSignal(id, name, value = true) {
    sendSignal(this.#link, id, name, value);
  }

  /**
   * Starts a child once, and gives its result. Until the child has ended, this throws `Waiting`, and the handler runs
   * again when it has. Throws `ChildError` if it did not succeed. It is a step, named `name`.
   * @template {typed.TaskName<Tasks>} Task
   * @param {string} name
   * @param {Task} task `plugin.task`, or `.task` for this plugin's.
   * @param {typed.PayloadAnd<typed.PayloadOf<Tasks, Task>, typed.ChildOptions>} rest The payload and the options.
   * @returns {NoInfer<typed.ResultOf<Tasks, Task>>}
   */
  call(name, task, ...rest) {
    const [{ result, error }] = callChildren(this.#link, this.job, name, [{ ...rest[1], task, payload: rest[0] }]);
    if (error) throw error;
    return result;
  }

  /**
   * As `call`, for children that run side by side. It gives how each has ended, in their order, and throws for none.
   * @template {readonly typed.TaskName<Tasks>[] | []} Names
   * @param {string} name
   * @param {typed.Children<Tasks, Names>} jobs Each is `{ task, payload, ...options }`.
   * @returns {NoInfer<typed.ChildEnds<Tasks, Names>>}
   */
  callAll(name, jobs) {
    const ends = callChildren(this.#link, this.job, name, /** @type {Iterable<any>} */ (jobs));
    return /** @type {typed.ChildEnds<Tasks, Names>} */ (ends);
  }

  /**
   * In a job that `then` made with `results: true`: how each follow-up has ended, in the order of their ends. It reads
   * them a page at a time, as the loop needs them.
   * @template [Result=any]
   * @returns {Generator<typed.ChildEnd<Result>, void, undefined>}
   */
  results() {
    return readResults(this.#link);
  }

  /**
   * @param {"enqueue" | "then"} kind
   * @param {string} task
   * @param {unknown} payload
   * @param {Options} options
   * @returns {string}
   */
  #followUp(kind, task, payload, options) {
    return this.#link.call((host) => host.followUps[kind](...encodeFollowUp(this.job, task, payload, options)));
  }
}

/**
 * @param {Omit<Job, "headers" | "tenant"> & { headers: [string, string][] }} info As the node gives it.
 * @param {string | undefined} tenant
 * @returns {Job}
 */
export function toJob(info, tenant) {
  return { ...info, tenant, headers: Object.fromEntries(info.headers) };
}

/** @param {unknown} data */
function bytesToSign(data) {
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (data instanceof ArrayBuffer) return new Uint8Array(data);
  return encoder.encode(text(data, "data to sign that is not bytes"));
}
