// A node under test, with its plugins, grants, state and queue, and a job to run on it.

import { encoder, fromJson, text, toBytes, toSavedJson } from "../src/codec.js";
import { findTasks } from "../src/tasks.js";
import { runAttempt } from "./attempt.js";
import { Queue } from "./queue.js";
import { checkSize, checkTask, DEFAULT_MAX_ATTEMPTS, pluginOf } from "./rules.js";
import { currentSandbox, withGlobals } from "./sandbox.js";
import { Secret } from "./secrets.js";
import { Grants } from "./servers.js";

/** @import { Handler } from "../src/tasks.js" */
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
 * @property {Record<string, string>} [headers]
 * @property {string} [parent] Makes it a follow-up of the job with this id.
 * @property {Partial<Ends>} [awaited] Makes it a job that `ctx.then` made, after follow-ups that ended so.
 */

/** @type {WeakMap<TestJob, Map<string, Uint8Array>>} */
const stepsOf = new WeakMap();

/** A job to hand to a handler. It keeps its steps from one attempt to the next. */
export class TestJob {
  /**
   * @param {unknown} [payload] It is written as JSON unless it is a `Uint8Array`, and decoded as on a node.
   * @param {TestJobOptions} [options]
   */
  constructor(payload, options = {}) {
    const { task, id, queue, attempt, maxAttempts, group, headers, parent, awaited, ...unknown } = options;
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
    this.headers = headers ?? {};
    this.parent = parent;
    this.awaited = awaited && { succeeded: 0, dead: 0, cancelled: 0, duplicates: 0, ...awaited };
    stepsOf.set(this, new Map());
  }

  /**
   * Runs `handler` once, on a node with no state and no grants.
   * @param {Handler} handler
   * @returns {Promise<Report>}
   */
  run(handler) {
    return new TestNode().run(this, handler);
  }
}

/** The jobs cannot come to an end. Its `cause` is what the last handler threw, if anything. */
export class NeverEnds extends Error {
  name = "NeverEnds";
}

/** A node that runs handlers in this process. It has no state and grants nothing until told to. */
export class TestNode {
  /**
   * Every run of a handler so far, in order.
   * @type {Report[]}
   */
  runs = [];
  #maxRuns;
  #queue;
  #grants = new Grants();
  /** @type {Map<string, Handler>} */
  #handlers = new Map();
  /**
   * The first plugin that is added takes over the state that was there before it.
   * @type {Map<string, Uint8Array>}
   */
  #mainState = new Map();
  /** @type {Map<string, Map<string, Uint8Array>>} */
  #states = new Map();
  #ids = 0;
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
    this.#maxRuns = maxRuns;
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
    this.#handlers.set(task, handler);
    const state = this.#states.size === 0 ? this.#mainState : new Map();
    if (!this.#states.has(pluginOf(task))) this.#states.set(pluginOf(task), state);
    this.#queue.unpark(task);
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
   * Runs `job` once, with `handler` or else with the node's handler for its task. Follow-ups are only reported.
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
      const { queue, attempt, maxAttempts, group, headers, parent, awaited } = job;
      const info = { id: (job.id ??= this.#newId()), task, queue, attempt, maxAttempts, group, headers };
      const steps = stepsOf.get(job) ?? new Map();
      const turn = { job: info, payload: payloadOf(job), steps, parent, awaited };
      const { report } = await this.#run(handler ?? this.#handlerOf(task), turn);
      if (report.outcome === "retry") job.attempt++;
      return report;
    });
  }

  /**
   * Puts a copy of `job` in the queue, and runs nothing. If its id is there already, this gives that job.
   * @param {TestJob} job
   * @returns {JobRecord}
   */
  add(job) {
    const { queue, group, headers, maxAttempts } = job;
    const [task, id] = [this.#taskOf(job), job.id ?? this.#newId()];
    const spec = { task, id, queue, group, headers, max_attempts: maxAttempts, payload: payloadOf(job) };
    const entry = this.#queue.add(spec, job.parent);
    if (entry) {
      entry.steps = new Map(stepsOf.get(job));
      Object.assign(entry.record, { attempt: job.attempt - 1, awaited: job.awaited });
    }
    return /** @type {Entry} */ (this.#queue.entries.get(id)).record;
  }

  /**
   * Adds `job`, and runs it and every other job until none is left. The clock jumps over each delay.
   * @param {TestJob} job
   * @returns {Promise<JobRecord>}
   */
  runToEnd(job) {
    return this.#inTurn(async () => {
      const record = this.add(job);
      await this.#runQueue(Infinity);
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
      await this.#runQueue(until);
      this.#queue.now = until;
    });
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
    const turn = this.#lastTurn.then(() => withGlobals(work));
    this.#lastTurn = turn.catch(() => {});
    return await turn;
  }

  /** @param {number} until */
  async #runQueue(until) {
    const lastRun = this.runs.length + this.#maxRuns;
    for (let entry; (entry = this.#queue.claim(until)); ) {
      try {
        if (this.runs.length === lastRun) throw this.#endless(entry);
        await this.#runEntry(entry);
      } catch (error) {
        this.#queue.handBack(entry);
        throw error;
      }
    }
  }

  /** @param {Entry} entry */
  async #runEntry(entry) {
    const { record, maxAttempts, steps } = entry;
    const { id, task, queue, group, headers, payload } = entry.spec;
    if (!this.#handlers.has(task)) {
      const plugin = pluginOf(task);
      if (this.#states.has(plugin)) throw new NeverEnds(`${this.#lacks(task)}, so a node would park the job for ever`);
      Object.assign(record, { state: "parked", error: `there is no plugin ${plugin}.wasm` });
      return;
    }
    const job = { id, task, queue, attempt: record.attempt + 1, maxAttempts, group, headers };
    const attempt = { job, payload, steps, parent: record.parent, awaited: record.awaited };
    const { report, followUps } = await this.#run(this.#handlerOf(task), attempt);
    this.#queue.settle(entry, report);
    if (report.outcome !== "succeeded") return;
    const specs = followUps.jobs.map(({ spec }) => spec);
    this.#queue.addFollowUps(id, specs, followUps.thenJob?.spec);
  }

  /**
   * @param {Handler} handler
   * @param {import("./attempt.js").Attempt} attempt
   */
  async #run(handler, attempt) {
    const committed = this.#states.get(pluginOf(attempt.job.task)) ?? this.#mainState;
    const surroundings = { grants: this.#grants, committed, now: this.now(), newId: () => this.#newId() };
    const ran = await runAttempt(handler, attempt, surroundings);
    this.runs.push(ran.report);
    return ran;
  }

  /**
   * @param {TestJob} job
   * @param {Handler} [handler]
   */
  #taskOf(job, handler) {
    if (job.task !== undefined) {
      const task = checkTask(job.task);
      if (!handler) this.#handlerOf(task);
      return task;
    }
    if (!handler) throw new TypeError('the job names no task: write `new TestJob(payload, { task: "plugin.task" })`');
    const known = [...this.#handlers].find(([, each]) => each === handler);
    return known?.[0] ?? `test.${/^\w+$/.test(handler.name) && handler.name !== "default" ? handler.name : "main"}`;
  }

  /** @param {string} task */
  #handlerOf(task) {
    const handler = this.#handlers.get(task);
    if (!handler) throw new Error(this.#lacks(task));
    return handler;
  }

  /** @param {string} task */
  #lacks(task) {
    const has = [...this.#handlers.keys()].join(", ") || "none: add them with `TestNode.plugin`";
    return `the node has no task ${task} (it has ${has})`;
  }

  /** @param {Entry} entry */
  #endless(entry) {
    const last = this.runs.at(-1);
    return new NeverEnds(
      `the jobs have not ended after ${this.#maxRuns} runs. The last was ${last?.job.task} (${last?.outcome}), and ` +
        `the next is ${entry.record.task}. If they go on for ever, use \`runFor\`; if not, raise \`maxRuns\``,
      { cause: last?.exception },
    );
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

/** @param {TestJob} job */
function payloadOf({ payload }) {
  return payload === undefined ? new Uint8Array() : checkSize("the payload", toBytes(payload, "the payload"));
}
