// The client of a node's HTTP API.

import { readPage, readSchedulePage, readTenants } from "./answers.js";
import { Batcher } from "./batcher.js";
import { cancelJob, deleteJob, retryJob } from "./changes.js";
import { AbortError, conflict, copyError, Refused, ThalloError } from "./errors.js";
import { followEvents } from "./events.js";
import { JobHandle } from "./handle.js";
import { encodeJob, encodeJobs, fullName } from "./new-job.js";
import { insertRow, outboxEntry, refusePool } from "./outbox.js";
import { countThatFit, enqueueRequest, jobRequest, query, refusedJob } from "./requests.js";
import { changeScheduleRequest, deleteSchedule, getScheduleRequest, runScheduleRequest, setScheduleRequest } from "./schedules.js";
import { readSettings } from "./settings.js";
import { signalRequest } from "./signals.js";
import { limitRequest, pauseRequest, resumeRequest } from "./tenants.js";
import { Transport } from "./transport.js";
import { Waiter } from "./waiter.js";

/** @import { Stored } from "./answers.js" */
/** @import * as types from "./types.js" */

const SIGNAL = ["signal"];
const PAGE_SIZE = 200;

/** The option under which `FakeClient` gives what stands in for the node and for the database. */
export const STAND_IN = Symbol("stand-in");

/**
 * Enqueues jobs, and reads and changes them. Make one for the whole process: it keeps its connections.
 * @template {types.TaskMap<Tasks>} [Tasks=types.AnyTasks] The types that `thallo plugin build` writes, joined by `&`.
 */
export class Client {
  #transport;
  #insertRow;
  #waiter;
  #closing = new AbortController();
  /**
   * Each queue has its own, so that a queue whose store is away holds up no other.
   * @type {Map<string, Batcher>}
   */
  #batchers = new Map();
  /** @type {Set<Promise<unknown>>} */
  #underWay = new Set();

  /** @type {import("./handle.js").JobCalls} */
  #jobCalls = {
    waitForEnd: (id, options) => this.#waiter.untilEnded(id, options, "store"),
    signal: (...call) => this.signal(...call),
  };

  /**
   * It connects when it is first used.
   * @param {string | URL} [url] By default `THALLO_URL`, or else `http://127.0.0.1:7420`.
   * @param {types.ClientOptions} [options]
   */
  constructor(url, options = {}) {
    const settings = readSettings(url, options);
    const standIn = Reflect.get(options, STAND_IN);
    this.#transport = /** @type {Transport} */ (standIn ?? new Transport(settings));
    this.#insertRow = /** @type {typeof insertRow} */ (standIn?.insertRow.bind(standIn) ?? insertRow);
    this.#waiter = new Waiter(this.#transport, this.#closing.signal);
  }

  /**
   * Stores a job. Concurrent calls share requests, and the jobs of one queue are stored in the order of the calls.
   * Throws `Conflict` if a job of another task has its id.
   * @template {keyof Tasks & string} Name
   * @param {Name} task
   * @param {types.PayloadAnd<Tasks[Name]["payload"], types.JobFields & types.CallOptions>} rest
   * @returns {Promise<JobHandle<Tasks[Name]["result"]>>}
   */
  async enqueue(task, ...rest) {
    const fields = rest[1] ?? {};
    const job = encodeJob(task, rest[0], fields, SIGNAL);
    this.#closing.signal.throwIfAborted();
    fields.signal?.throwIfAborted();
    let batcher = this.#batchers.get(job.queue);
    if (!batcher) {
      batcher = new Batcher(this.#transport, () => this.#batchers.delete(job.queue));
      this.#batchers.set(job.queue, batcher);
    }
    try {
      return this.#handleOf(await batcher.add(job, fields.signal));
    } catch (error) {
      if (error instanceof ThalloError && error.mayHaveActed) {
        const { signal: _, ...given } = fields;
        error.inDoubt = [{ ...given, task, payload: rest[0], id: job.id }];
      }
      throw error;
    }
  }

  /**
   * Stores any number of jobs, in order. If it fails, the error's `stored` and `inDoubt` say how far it came.
   * If some ids belong to other tasks, it stores all the other jobs, and then throws a `Conflict` with `conflicts`.
   * @template {Iterable<types.NewJob<Tasks>>} const Jobs
   * @param {Jobs} jobs
   * @param {types.CallOptions} [options]
   * @returns {Promise<types.Handles<Tasks, Jobs>>}
   */
  async enqueueAll(jobs, { signal } = {}) {
    const handles = await this.#track(() => this.#storeAll([...jobs], signal));
    return /** @type {types.Handles<Tasks, Jobs>} */ (handles);
  }

  /**
   * Inserts a job into an outbox table through your transaction, so that it exists only if you commit.
   * It needs no running node, and never commits.
   * @template {keyof Tasks & string} Name
   * @param {types.OutboxConnection} connection
   * @param {Name} task
   * @param {types.PayloadAnd<Tasks[Name]["payload"], types.JobFields & types.OutboxOptions>} rest
   * @returns {Promise<JobHandle<Tasks[Name]["result"], undefined>>}
   */
  async enqueueIn(connection, task, ...rest) {
    const { id, table, row } = outboxEntry(task, rest[0], rest[1] ?? {});
    refusePool(connection);
    await this.#insertRow(connection, table, row);
    const origin = rest[1]?.unique == null ? "outbox" : "outbox, unique";
    const ownTask = rest[1]?.id == null ? undefined : fullName(task);
    return new JobHandle(id, undefined, {
      ...this.#jobCalls,
      waitForEnd: (_, options) => this.#waiter.untilEnded(id, options, origin, ownTask),
    });
  }

  /**
   * As a handle's `result`, for a job of which only the id is at hand.
   * @template {keyof Tasks & string} [Name=keyof Tasks & string] The job's task, which types its result.
   * @param {string} id
   * @param {types.ResultOptions} [options]
   * @returns {Promise<Tasks[Name]["result"]>}
   */
  result(id, options) {
    return new JobHandle(id, undefined, this.#jobCalls).result(options);
  }

  /**
   * The job as it stands, with its steps, signals and calls. Throws `NotFound` if the store has none with this id.
   * @param {string} id
   * @param {types.CallOptions} [options]
   * @returns {Promise<types.Job>}
   */
  job(id, { signal } = {}) {
    return this.#track(() => this.#transport.send(jobRequest(id, signal)));
  }

  /**
   * Every job that matches, by state, then by queue, newest first. Pages are read as the loop needs them.
   * @param {types.JobFilter & types.CallOptions} [filter]
   * @returns {AsyncGenerator<types.Job, void, undefined>}
   */
  async *jobs({ signal, ...filter } = {}) {
    for await (const page of this.#pages("/v1/jobs", { ...filter, limit: PAGE_SIZE }, readPage, signal)) yield* page.jobs;
  }

  /**
   * Sends a value to a job, for its handler's `ctx.signal(name)`. The job keeps it until the handler asks.
   * Throws `Conflict` if the job has ended, or can take no more signals.
   * @param {string} id
   * @param {string} name
   * @param {unknown} [value] JSON, and not `null`.
   * @param {types.SignalOptions & types.CallOptions} [options]
   * @returns {Promise<types.SignalReceipt>}
   */
  signal(id, name, value = true, { signal, ...options } = {}) {
    return this.#track(() => this.#transport.send({ ...signalRequest(id, name, value, options), signal }));
  }

  /**
   * Ends a job that has not ended. A running job ends once its node has stopped it.
   * @param {string} id
   * @param {types.CancelOptions & types.CallOptions} [options]
   * @returns {Promise<{ descendants: number }>} How many other jobs it has cancelled.
   */
  cancel(id, { signal, ...options } = {}) {
    return this.#track(() => cancelJob(this.#transport, id, options, signal));
  }

  /**
   * Runs a dead or cancelled job again, or a retrying one now.
   * Throws `Conflict` for any other, or if a job that has not ended holds its `unique` key.
   * @param {string} id
   * @param {types.CallOptions} [options]
   * @returns {Promise<void>}
   */
  retry(id, { signal } = {}) {
    return this.#track(() => retryJob(this.#transport, id, signal));
  }

  /**
   * Removes a job that is not running.
   * @param {string} id
   * @param {types.CallOptions} [options]
   * @returns {Promise<void>}
   */
  delete(id, { signal } = {}) {
    return this.#track(() => deleteJob(this.#transport, id, signal));
  }

  /**
   * The schedules by name, each with its last and its next run. Pages are read as the loop needs them.
   * @param {types.ScheduleFilter & types.CallOptions} [filter]
   * @returns {AsyncGenerator<types.Schedule, void, undefined>}
   */
  async *schedules({ signal, ...filter } = {}) {
    for await (const page of this.#pages("/v1/schedules", filter, readSchedulePage, signal)) yield* page.schedules;
  }

  /**
   * One schedule. Throws `NotFound` if none has this name.
   * @param {string} name
   * @param {types.CallOptions} [options]
   * @returns {Promise<types.Schedule>}
   */
  schedule(name, { signal } = {}) {
    return this.#track(() => this.#transport.send({ ...getScheduleRequest(name), signal }));
  }

  /**
   * Creates a schedule in the store, or replaces its settings. One that is paused stays so.
   * Throws `Conflict` if a configuration file has a schedule of this name.
   * @param {string} name
   * @param {types.ScheduleSettings<Tasks> & types.CallOptions} settings
   * @returns {Promise<types.Schedule>}
   */
  setSchedule(name, settings) {
    return this.#track(() => {
      const { signal, ...rest } = { ...settings };
      return this.#transport.send({ ...setScheduleRequest(name, rest), signal });
    });
  }

  /**
   * Removes a schedule from the store. The jobs that it has made stay. Throws `Conflict` for a configuration file's.
   * @param {string} name
   * @param {types.CallOptions} [options]
   * @returns {Promise<void>}
   */
  deleteSchedule(name, { signal } = {}) {
    return this.#track(() => deleteSchedule(this.#transport, name, signal));
  }

  /**
   * Stops a schedule's ticks until it is resumed.
   * @param {string} name
   * @param {types.CallOptions} [options]
   * @returns {Promise<types.Schedule>}
   */
  pauseSchedule(name, { signal } = {}) {
    return this.#track(() => this.#transport.send({ ...changeScheduleRequest(name, "pause"), signal }));
  }

  /**
   * Lifts a schedule's pause.
   * @param {string} name
   * @param {types.CallOptions} [options]
   * @returns {Promise<types.Schedule>}
   */
  resumeSchedule(name, { signal } = {}) {
    return this.#track(() => this.#transport.send({ ...changeScheduleRequest(name, "resume"), signal }));
  }

  /**
   * Enqueues a schedule's job now. If the answer is lost, this fails with `mayHaveActed`, and is not sent again.
   * @param {string} name
   * @param {types.CallOptions} [options]
   * @returns {Promise<JobHandle<unknown, undefined>>}
   */
  async runSchedule(name, { signal } = {}) {
    const id = await this.#track(() => this.#transport.send({ ...runScheduleRequest(name), signal }));
    return new JobHandle(id, undefined, this.#jobCalls);
  }

  /**
   * The tenants with their jobs and limits, the largest backlog first.
   * @param {types.TenantFilter & types.CallOptions} [filter]
   * @returns {Promise<types.Tenant[]>}
   */
  tenants({ signal, ...filter } = {}) {
    return this.#track(() =>
      this.#transport.send({ method: "GET", path: `/v1/tenants${query(filter)}`, read: readTenants, signal }),
    );
  }

  /**
   * Gives a tenant limits of its own in one queue, in place of the partition's `per_tenant`.
   * @param {string} queue
   * @param {string} tenant
   * @param {types.TenantLimits & types.CallOptions} limits
   * @returns {Promise<types.TenantChange>}
   */
  limitTenant(queue, tenant, { signal, ...limits } = {}) {
    return this.#track(() => this.#transport.send({ ...limitRequest(queue, tenant, limits), signal }));
  }

  /**
   * Starts no more of a tenant's jobs in one queue. Those that are running go on.
   * @param {string} queue
   * @param {string} tenant
   * @param {types.PauseOptions & types.CallOptions} [options]
   * @returns {Promise<types.TenantChange>}
   */
  pauseTenant(queue, tenant, { signal, ...options } = {}) {
    return this.#track(() => this.#transport.send({ ...pauseRequest(queue, tenant, options), signal }));
  }

  /**
   * Lifts a tenant's pause.
   * @param {string} queue
   * @param {string} tenant
   * @param {types.CallOptions} [options]
   * @returns {Promise<types.TenantChange>}
   */
  resumeTenant(queue, tenant, { signal } = {}) {
    return this.#track(() => this.#transport.send({ ...resumeRequest(queue, tenant), signal }));
  }

  /**
   * Follows the cluster's events from the moment that the promise resolves, until the loop over them is left.
   * It connects again when it must, and marks each gap with an event of the kind `missed`.
   * @param {types.EventFilter & types.CallOptions} [filter]
   * @returns {Promise<AsyncGenerator<types.ClusterEvent, void, undefined>>}
   */
  async events({ signal, ...filter } = {}) {
    return followEvents(this.#transport, `/v1/events${query(filter)}`, signal, this.#closing.signal);
  }

  /**
   * Lets the calls that are under way finish, ends those of `result` and `events`, and closes the connections.
   * A script exits without it.
   * @returns {Promise<void>}
   */
  async close() {
    this.#closing.abort(new ThalloError("the client is closed"));
    await Promise.allSettled([...this.#underWay, ...[...this.#batchers.values()].map(({ finished }) => finished)]);
    this.#transport.close();
  }

  [Symbol.asyncDispose]() {
    return this.close();
  }

  /**
   * Runs a call that `close` waits for.
   * @template T
   * @param {() => Promise<T>} call
   */
  async #track(call) {
    this.#closing.signal.throwIfAborted();
    const promise = call();
    this.#underWay.add(promise);
    try {
      return await promise;
    } finally {
      this.#underWay.delete(promise);
    }
  }

  /**
   * @template {{ next: string | null }} Page
   * @param {string} route
   * @param {object} filter
   * @param {(text: string) => Page | undefined} read
   * @param {AbortSignal | undefined} signal
   * @returns {AsyncGenerator<Page, void, undefined>}
   */
  async *#pages(route, filter, read, signal) {
    /** @type {string | null} */
    let cursor = null;
    do {
      /** @type {string} */
      const path = route + query({ ...filter, cursor });
      const page = await this.#track(() => this.#transport.send({ method: "GET", path, read, signal }));
      yield page;
      cursor = page.next;
    } while (cursor !== null);
  }

  /**
   * @param {Stored} receipt
   * @returns {JobHandle<any>}
   */
  #handleOf({ id, duplicate, other_task: otherTask }) {
    return new JobHandle(id, duplicate, this.#jobCalls, otherTask);
  }

  /**
   * @param {types.NewJob<any>[]} given
   * @param {AbortSignal | undefined} signal
   */
  async #storeAll(given, signal) {
    const jobs = encodeJobs(given);
    /** @type {Progress} */
    const progress = { stored: [], conflicts: [] };
    for (let offset = 0; offset < jobs.length; ) {
      const part = jobs.slice(offset, offset + countThatFit(jobs, offset));
      try {
        for (const [at, receipt] of (await this.#transport.send({ ...enqueueRequest(part), signal })).entries()) {
          if (receipt.conflict === undefined) progress.stored.push(this.#handleOf(receipt));
          else progress.conflicts.push({ index: offset + at, message: receipt.conflict });
        }
      } catch (error) {
        const failure = failureOfPart(error, progress, part.length);
        if (!failure) throw error;
        const inDoubt = failure.mayHaveActed ? part.map(({ id }, at) => ({ ...given[offset + at], id })) : [];
        throw Object.assign(failure, progress, { inDoubt });
      }
      offset += part.length;
    }
    if (progress.conflicts.length > 0) throw Object.assign(conflict(describeConflicts(progress)), progress);
    return progress.stored;
  }
}

/**
 * What has become of the jobs of an `enqueueAll` for which the node has answered.
 * @typedef {Pick<ThalloError, "stored" | "conflicts">} Progress
 */

/** @param {Progress} progress */
function describeConflicts({ stored, conflicts }) {
  const [{ index, message }] = conflicts;
  const all = stored.length + conflicts.length;
  if (all === 1) return message;
  const others = stored.length > 0 ? ", and the others are stored" : "";
  return `${conflicts.length} of ${all} jobs were refused${others}; the first, at index ${index}: ${message}`;
}

/**
 * The error of `enqueueAll` when one of its requests has failed, unless that is just the reason of its signal.
 * @param {unknown} error
 * @param {Progress} progress Of the requests before it.
 * @param {number} count How many jobs it had.
 */
function failureOfPart(error, { stored, conflicts }, count) {
  const offset = stored.length + conflicts.length;
  if (!(error instanceof ThalloError)) {
    const message = `enqueueAll was aborted after it had stored ${stored.length} jobs`;
    return offset > 0 ? new AbortError(message, { cause: error, mayHaveActed: true }) : undefined;
  }
  // The node counts a refused job from the start of its request, and the caller from the start of all the jobs.
  const refused = error instanceof Refused && (count === 1 ? { index: 0, why: error.message } : refusedJob(error));
  const why = refused ? `the job at index ${offset + refused.index}: ${refused.why}` : error.message;
  const except = conflicts.length > 0 ? `, except the ${conflicts.length} in \`conflicts\`` : "";
  return copyError(error, { message: offset > 0 ? `${why}; the first ${offset} jobs were stored${except}` : why });
}
