// A node under test, with its plugins, grants, state and queue, and a job to run on it.

import { hasEnded } from "../client/handle.js";
import { encoder, fromJson, text, toBytes, toJson, toSavedJson } from "../src/codec.js";
import { findTasks, isBatch } from "../src/tasks.js";
import { callHandler } from "./attempt.js";
import { Queue } from "./queue.js";
import { checkSize, checkTask, DEFAULT_MAX_ATTEMPTS, pluginOf } from "./rules.js";
import { currentSandbox, withGlobals } from "./sandbox.js";
import { Secret } from "./secrets.js";
import { Grants } from "./servers.js";
import { checkSignal, Inbox } from "./signals.js";
import { Worker } from "./worker.js";

/** @import { Ended } from "thallo:plugin/children@1.1.0" */
/** @import { AnyHandler as Handler } from "./attempt.js" */
/** @import { Entry } from "./queue.js" */
/** @import { Ends, JobRecord, Report } from "./records.js" */

/**
 * @typedef {object} TestJobOptions
 * @property {string} [task] `plugin.task`. By default it is the node's name for the handler, or else `test.FUNCTION`.
 * @property {string} [id] By default the node gives it one.
 * @property {string} [queue]
 * @property {number} [attempt]
 * @property {number} [maxAttempts]
 * @property {string} [group]
 * @property {string} [tenant]
 * @property {Record<string, string>} [headers]
 * @property {string} [parent] Makes it a follow-up of the job with this id.
 * @property {Partial<Ends>} [awaited] Makes it a job that `ctx.then` made, after follow-ups that ended so.
 * @property {TestResult[]} [results] The same, with what `ctx.results()` gives. `awaited` then counts these.
 */

/**
 * How a follow-up has ended. By default it is dead if it has an `error`, and has succeeded otherwise.
 * @typedef {{ id?: string, state?: Ended["state"], result?: unknown, error?: string }} TestResult
 */

/** @typedef {Pick<import("./attempt.js").Attempt, "steps" | "calls" | "inbox" | "results">} Kept */

/** @type {WeakMap<TestJob, Kept>} */
const kept = new WeakMap();
const keptBy = (/** @type {TestJob} */ job) => /** @type {Kept} */ (kept.get(job));

/** A job to hand to a handler. It keeps its steps and its signals from one attempt to the next. */
export class TestJob {
  /**
   * @param {unknown} [payload] It is written as JSON unless it is a `Uint8Array`, and decoded as on a node.
   * @param {TestJobOptions} [options]
   */
  constructor(payload, options = {}) {
    const { task, id, queue, attempt, maxAttempts, group, tenant, headers, parent, awaited, results, ...unknown } = options;
    const [stray] = Object.keys(unknown);
    if (stray) throw new TypeError(`a TestJob has no option \`${stray}\``);
    for (const [name, count] of Object.entries({ attempt, maxAttempts })) {
      if (count === undefined || (Number.isInteger(count) && count >= 1)) continue;
      throw new RangeError(`\`${name}\` must be a whole number from 1, not ${count}`);
    }
    this.payload = payload;
    this.task = task;
    this.id = id;
    this.queue = queue ?? "default";
    this.attempt = attempt ?? 1;
    this.maxAttempts = maxAttempts ?? DEFAULT_MAX_ATTEMPTS;
    this.group = group;
    this.tenant = tenant;
    this.headers = headers ?? {};
    this.parent = parent;
    const ends = results?.map(toEnded);
    this.awaited = (awaited ?? ends) && { ...countEnds(ends ?? []), ...awaited };
    kept.set(this, { steps: new Map(), calls: new Map(), inbox: new Inbox(), results: ends });
  }

  /**
   * Runs `handler` once, on a node with no state and no grants. A batch handler gets a batch of one.
   * @param {Handler} handler
   * @returns {Promise<Report>}
   */
  run(handler) {
    return new TestNode().run(this, handler);
  }
}

/** A node that runs handlers in this process. It has no state and grants nothing until told to. */
export class TestNode {
  /**
   * Every run of a handler so far, in order. A batch has one for each of its jobs, unless it was split.
   * @type {Report[]}
   */
  runs = [];
  #queue;
  #worker;
  #grants = new Grants();
  /**
   * The first plugin that is added takes over the state that was there before it.
   * @type {Map<string, Uint8Array>}
   */
  #mainState = new Map();
  /** @type {Map<string, Map<string, Uint8Array>>} */
  #states = new Map();
  #ids = 0;
  #isRunning = false;
  /**
   * The copy that `add` last made of each job.
   * @type {WeakMap<TestJob, Entry>}
   */
  #added = new WeakMap();
  /** @type {Promise<unknown>} */
  #lastTurn = Promise.resolve();

  /**
   * @param {object} [options]
   * @param {Date} [options.now] Where the clock stands. By default, at the start of 2030.
   * @param {number} [options.maxRuns] One call of `runToEnd` or `runFor` gives up after this many runs of handlers.
   */
  constructor({ now = new Date("2030-01-01T00:00:00Z"), maxRuns = 10_000 } = {}) {
    if (Number.isNaN(now.getTime?.() ?? NaN)) throw new TypeError("`now` must be a valid Date");
    this.#queue = new Queue(now.getTime());
    this.#worker = new Worker(this.#queue, maxRuns, this.#call.bind(this), () => this.runs);
  }

  /**
   * Adds the tasks of a module, from `import * as plugin`, as if it were built to `NAME.wasm`.
   * @param {string} name
   * @param {Record<string, any>} module
   */
  plugin(name, module) {
    for (const [task, exported] of findTasks(module, true)) this.task(`${name}.${task}`, module[exported]);
    return this;
  }

  /**
   * Adds or replaces the handler of one task.
   * @param {string} name `plugin.task`
   * @param {Handler} handler
   */
  task(name, handler) {
    const task = checkTask(name);
    if (typeof handler !== "function") throw new TypeError(`the handler of ${task} must be a function`);
    this.#worker.handlers.set(task, handler);
    const state = this.#states.size === 0 ? this.#mainState : new Map();
    if (!this.#states.has(pluginOf(task))) this.#states.set(pluginOf(task), state);
    this.#queue.unpark(task);
    return this;
  }

  /**
   * Sets the most jobs in one batch of a task. The default is 100.
   * @param {string} task
   * @param {number} size
   */
  batchSize(task, size) {
    if (!Number.isInteger(size) || size < 1) throw new RangeError(`a batch's size is a whole number from 1, not ${size}`);
    this.#worker.batchSizes.set(checkTask(task), size);
    return this;
  }

  /**
   * Grants follow-ups for another plugin, and exclusive ones.
   * @param {string} pattern `plugin.task`, `plugin.*` or `*`
   */
  enqueue(pattern) {
    this.#grants.enqueue.add(pattern.endsWith("*") ? pattern : checkTask(pattern));
    return this;
  }

  /**
   * Grants a variable, to `ctx.env` and to `process.env`.
   * @param {string} name
   * @param {string} value
   */
  env(name, value) {
    this.#grants.env.set(name, text(value, `the variable ${name}`));
    return this;
  }

  /**
   * Grants a secret, for any origin. The handler gets a placeholder, and the function of `http` gets `value`.
   * @param {string} name
   * @param {string | Uint8Array} value It is also the key of `ctx.hmac`.
   */
  secret(name, value) {
    const key = value instanceof Uint8Array ? value : text(value, `the secret ${name}`);
    if (key.length === 0) throw new RangeError(`the secret ${name} is empty`);
    const secret = new Secret(name, key);
    this.#grants.secrets.set(name, secret);
    return this.env(name, secret.placeholder);
  }

  /**
   * Grants HTTP, to `ctx.http`, `fetch` and `node:http`.
   * @param {import("./servers.js").HttpFake} server It answers each request at once, or throws `Failed`.
   */
  http(server) {
    this.#grants.http = checkServer("http", server);
    return this;
  }

  /**
   * Grants a database.
   * @param {string} name
   * @param {import("./servers.js").SqlFake} database It returns rows as objects, or how many rows changed.
   */
  sql(name, database) {
    this.#grants.sql.set(name, checkServer("sql", database));
    return this;
  }

  /**
   * Grants a Redis server.
   * @param {string} name
   * @param {import("./servers.js").RedisFake} server
   */
  redis(name, server) {
    this.#grants.redis.set(name, checkServer("redis", server));
    return this;
  }

  /**
   * Lets libraries make real connections to one address, such as to a database that the test has started.
   * @param {string} address `host:port`
   */
  tcp(address) {
    if (!/^.+:\d+$/.test(address)) throw new TypeError(`${JSON.stringify(address)} is not \`host:port\``);
    this.#grants.tcp.add(address);
    return this;
  }

  /**
   * Reads committed state, by default the first plugin's. A key that is not there gives `undefined`.
   * @param {string} key
   * @param {{ plugin?: string }} [options]
   */
  get(key, { plugin } = {}) {
    const saved = this.#namedState(plugin).get(key);
    return saved && fromJson(saved, `the state at ${JSON.stringify(key)}`);
  }

  /**
   * Writes state, as an earlier job might have.
   * @param {string} key
   * @param {unknown} value
   * @param {{ plugin?: string }} [options]
   */
  set(key, value, { plugin } = {}) {
    this.#namedState(plugin).set(key, encoder.encode(toSavedJson(value, `the state for ${JSON.stringify(key)}`)));
  }

  /** What `ctx.now()` gives. */
  now() {
    return new Date(this.#queue.now);
  }

  /**
   * Moves the clock on, and runs nothing.
   * @param {number} duration In milliseconds.
   */
  advance(duration) {
    this.#queue.now = this.#after(duration);
  }

  /**
   * Runs `job` once, with `handler` or else with the node's handler for its task. Follow-ups, children and the
   * signals that it sends are only reported.
   *
   * State writes count only if it succeeds. Steps stay with `job` either way, and a retry raises its attempt, so
   * running it again is its next turn.
   * @param {TestJob} job
   * @param {Handler} [handler]
   * @returns {Promise<Report>}
   */
  run(job, handler) {
    return this.#inTurn(async () => {
      const task = this.#taskOf(job, handler);
      const [report] = await this.#runOnce([job], task, handler ?? this.#worker.handlerOf(task));
      return report;
    });
  }

  /**
   * As `run`, for jobs that make one batch. It gives a report for each, and each has the whole batch's log and calls.
   *
   * If the handler fails as a whole, each report has that error. Only the node's queue splits such a batch.
   * @param {Iterable<TestJob>} jobs They have the same task, queue and tenant.
   * @param {import("../src/batch.js").BatchHandler} [handler]
   * @returns {Promise<Report[]>}
   */
  runBatch(jobs, handler) {
    const all = [...jobs];
    return this.#inTurn(async () => {
      if (all.length === 0) return [];
      const task = this.#taskOf(all[0], handler);
      const chosen = handler ?? this.#worker.handlerOf(task);
      if (!isBatch(chosen)) throw new TypeError(`the handler of ${task} takes no batches: wrap it in \`batch\``);
      const { queue, tenant } = all[0];
      if (all.some((job) => this.#taskOf(job, handler) !== task || job.queue !== queue || job.tenant !== tenant)) {
        throw new TypeError("the jobs of a batch have the same task, queue and tenant");
      }
      return this.#runOnce(all, task, chosen);
    });
  }

  /**
   * Puts a copy of `job` in the queue, and runs nothing. If its id is there already, this gives that job.
   * @param {TestJob} job
   * @returns {JobRecord}
   */
  add(job) {
    const { queue, group, tenant, headers, maxAttempts } = job;
    const [task, id] = [this.#taskOf(job), job.id ?? this.#newId()];
    const spec = { task, id, queue, group, tenant, headers, max_attempts: maxAttempts, payload: payloadOf(job) };
    const entry = this.#queue.add(spec, job.parent);
    if (entry) {
      // The children of a call that `run` reported were never stored, so the copy makes its calls anew.
      const { steps, inbox, results } = keptBy(job);
      [entry.steps, entry.inbox, entry.awaits] = [new Map(steps), inbox.copy(), { remaining: 0, results }];
      this.#added.set(job, entry);
      Object.assign(entry.record, { attempt: job.attempt - 1, awaited: job.awaited });
    }
    return /** @type {Entry} */ (this.#queue.entries.get(id)).record;
  }

  /**
   * Adds `job`, and runs it and every other job until none is left that can run. The clock jumps over each delay and to
   * each signal's timeout, so a job is left `waiting` only for a signal that has none. Pass a record to go on from there.
   * @param {TestJob | JobRecord} job
   * @returns {Promise<JobRecord>}
   */
  runToEnd(job) {
    return this.#inTurn(async () => {
      const record = job instanceof TestJob ? this.add(job) : this.#entryOf(job).record;
      await this.#worker.runUntil(Infinity);
      return record;
    });
  }

  /**
   * Moves the clock on, and runs each job that comes due on the way.
   * @param {number} duration In milliseconds.
   */
  runFor(duration) {
    return this.#inTurn(async () => {
      const until = this.#after(duration);
      await this.#worker.runUntil(until);
      this.#queue.now = until;
    });
  }

  /**
   * Sends a signal, and runs nothing. To reach a job in a wait that has a timeout, get there with `add` and `runFor`.
   * @param {TestJob | JobRecord | string} job A `TestJob` that has not been added keeps the signal for when it runs.
   * @param {string} name
   * @param {unknown} [value] JSON, and not `null`.
   */
  signal(job, name, value = true) {
    const bytes = checkSignal(text(name, "a signal's name"), encoder.encode(toJson(value, "the signal's value")));
    if (job instanceof TestJob && !this.#added.has(job)) {
      if (keptBy(job).inbox.add(name, bytes, this.#queue.now)) return;
    } else {
      const entry = this.#entryOf(job);
      if (hasEnded(entry.record)) throw new Error(`job ${entry.spec.id} is ${entry.record.state}, so it takes no signal`);
      if (this.#queue.signal(entry, name, bytes)) return;
    }
    throw new Error("the job has had as many signals as it can take");
  }

  /**
   * Cancels a job of the queue, as an operator would, and runs nothing.
   * @param {TestJob | JobRecord | string} job
   * @param {{ children?: boolean }} [options] `children`: also its descendants. The job itself may then have ended.
   */
  cancel(job, { children = false } = {}) {
    const entry = this.#entryToChange(job);
    const { id, state } = entry.record;
    if (!children && hasEnded({ state })) throw new Error(`job ${id} is ${state}, so it cannot be cancelled`);
    for (const each of [entry, ...(children ? this.#queue.descendantsOf(entry) : [])]) {
      if (!hasEnded(each.record)) this.#queue.cancel(each);
    }
  }

  /**
   * Retries a dead, cancelled or retrying job, as an operator would, and runs nothing. It keeps its steps.
   * @param {TestJob | JobRecord | string} job
   */
  retry(job) {
    const entry = this.#entryToChange(job);
    const { id, state } = entry.record;
    if (!["dead", "cancelled", "retrying"].includes(state)) throw new Error(`job ${id} is ${state}, so it cannot be retried`);
    this.#queue.retry(entry);
  }

  /**
   * The jobs in the queue, or those of one task, in the order that they were stored.
   * @param {string} [task]
   * @returns {JobRecord[]}
   */
  jobs(task) {
    const records = [...this.#queue.entries.values()].map(({ record }) => record);
    return task === undefined ? records : records.filter((record) => record.task === checkTask(task));
  }

  /**
   * A node's jobs behave as if they ran one at a time, so calls that overlap wait for each other.
   * @template T
   * @param {() => Promise<T>} work
   */
  async #inTurn(work) {
    if (currentSandbox()?.hasEnded === false) throw new Error("a job is running already: a handler cannot run another");
    const turn = this.#lastTurn.then(() => {
      this.#isRunning = true;
      return withGlobals(work).finally(() => (this.#isRunning = false));
    });
    this.#lastTurn = turn.catch(() => {});
    return await turn;
  }

  /** @param {TestJob | JobRecord | string} job */
  #entryOf(job) {
    const id = typeof job === "string" ? job : job.id;
    const entry = job instanceof TestJob ? this.#added.get(job) : this.#queue.entries.get(String(id));
    if (!entry) throw new Error(`the node's queue has no ${id === undefined ? "such job" : `job ${id}`}: \`add\` it first`);
    return entry;
  }

  /** @param {TestJob | JobRecord | string} job */
  #entryToChange(job) {
    if (this.#isRunning) throw new Error("the node is running jobs: await that before you cancel or retry one");
    return this.#entryOf(job);
  }

  /**
   * Runs jobs that are not in the queue, in one call.
   * @param {TestJob[]} jobs
   * @param {string} task
   * @param {Handler} handler
   */
  async #runOnce(jobs, task, handler) {
    const attempts = jobs.map((job) => {
      const { queue, attempt, maxAttempts, group, tenant, headers, parent, awaited } = job;
      const info = { id: (job.id ??= this.#newId()), task, queue, attempt, maxAttempts, group, tenant, headers };
      return { job: info, payload: payloadOf(job), ...keptBy(job), callers: [], parent, awaited };
    });
    const { shares } = await this.#call(handler, attempts);
    return shares.map(({ report }, index) => {
      this.runs.push(report);
      if (report.outcome === "retry") jobs[index].attempt++;
      return report;
    });
  }

  /**
   * @param {Handler} handler
   * @param {import("./attempt.js").Attempt[]} attempts
   */
  #call(handler, attempts) {
    const committed = this.#states.get(pluginOf(attempts[0].job.task)) ?? this.#mainState;
    return callHandler(handler, attempts, {
      grants: this.#grants,
      committed,
      now: this.now(),
      newId: () => this.#newId(),
      taskOf: (id) => this.#queue.entries.get(id)?.spec.task,
    });
  }

  /**
   * @param {TestJob} job
   * @param {Handler} [handler]
   */
  #taskOf(job, handler) {
    if (job.task !== undefined) {
      const task = checkTask(job.task);
      if (!handler) this.#worker.handlerOf(task);
      return task;
    }
    if (!handler) throw new TypeError('the job names no task: write `new TestJob(payload, { task: "plugin.task" })`');
    const known = [...this.#worker.handlers].find(([, each]) => each === handler);
    return known?.[0] ?? `test.${/^\w+$/.test(handler.name) && handler.name !== "default" ? handler.name : "main"}`;
  }

  /** @param {string | undefined} plugin */
  #namedState(plugin) {
    const state = plugin === undefined ? this.#mainState : this.#states.get(plugin);
    if (!state) throw new Error(`the node has no plugin ${plugin}`);
    return state;
  }

  /** @param {number} duration */
  #after(duration) {
    if (!Number.isFinite(duration) || duration < 0) {
      throw new RangeError(`the clock moves on by a number of milliseconds, not by ${duration}`);
    }
    return this.#queue.now + Math.ceil(duration);
  }

  #newId() {
    return `test-job-${++this.#ids}`;
  }
}

/**
 * @template T
 * @param {string} grant
 * @param {T} server
 */
function checkServer(grant, server) {
  if (typeof server !== "function") throw new TypeError(`\`${grant}\` takes a function that gives each answer`);
  return server;
}

/**
 * @param {TestResult} given
 * @param {number} index
 * @returns {Ended}
 */
function toEnded({ id, result, error, state = error === undefined ? "succeeded" : "dead" }, index) {
  const value = state === "succeeded" ? toBytes(result, "a follow-up's result") : encoder.encode(error);
  return { id: id ?? `test-follow-up-${index + 1}`, state, value };
}

/**
 * @param {Ended[]} ends
 * @returns {Ends}
 */
function countEnds(ends) {
  const count = (/** @type {Ended["state"]} */ state) => ends.filter((end) => end.state === state).length;
  return { succeeded: count("succeeded"), dead: count("dead"), cancelled: count("cancelled"), duplicates: count("duplicate") };
}

/** @param {TestJob} job */
function payloadOf({ payload }) {
  return payload === undefined ? new Uint8Array() : checkSize("the payload", toBytes(payload, "the payload"));
}
