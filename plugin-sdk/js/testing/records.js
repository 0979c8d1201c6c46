// What a test reads: what a handler did in one run, and what became of a job.

import { decoder, jsonOrBytes, parseJson } from "../src/codec.js";

/** @import { Job } from "../src/context.js" */

/** @typedef {{ succeeded: number, dead: number, cancelled: number, duplicates: number }} Ends */
/** @typedef {"error" | "warn" | "info" | "debug" | "trace"} Level */

/**
 * What a job waits for. `name` is the signal's or the call's, and `until` is the end of a signal's timeout.
 * @typedef {{ reason: "signal" | "children", name: string, until?: Date }} WaitingFor
 */

/** An HTTP request that a handler sent. */
export class HttpRequest {
  /**
   * @param {string} method
   * @param {string} url
   * @param {Record<string, string>} headers
   * @param {Uint8Array} body
   */
  constructor(method, url, headers, body) {
    this.method = method;
    this.url = url;
    /** Names are in lower case. The values of a repeated header are joined by commas. */
    this.headers = headers;
    this.body = body;
  }

  text() {
    return decoder.decode(this.body);
  }

  json() {
    return parseJson(this.text());
  }
}

/** A job that a handler made. */
export class FollowUp {
  /**
   * @param {import("./rules.js").NewJob} checked
   * @param {Record<string, any>} written
   */
  constructor({ id, task, payload }, written) {
    /** What `enqueue` or `then` returned, or a child's id. */
    this.id = id;
    /** In full: `plugin.task`. */
    this.task = task;
    /** The job as JSON, without its payload: `job.group`, `job.max_attempts` and so on. */
    this.job = written;
    /** The payload as JSON, or its bytes if it is not JSON. */
    this.payload = jsonOrBytes(payload);
    this.payloadBytes = payload;
  }
}

/** What a handler did in one run. */
export class Report {
  /** @type {"succeeded" | "retry" | "fatal" | "snooze" | "throttle" | "waiting"} */
  outcome = "succeeded";
  /**
   * The job's error, as a node would store it.
   * @type {string | undefined}
   */
  error;
  /**
   * For how many milliseconds it snoozed or throttled, or the `after` of its `Retry`.
   * @type {number | undefined}
   */
  delay;
  /** @type {WaitingFor | undefined} */
  waitingFor;
  /**
   * What it threw, with its stack.
   * @type {unknown}
   */
  exception;
  /** @type {Uint8Array | undefined} */
  resultBytes;
  /**
   * Each line, after its level.
   * @type {[Level, string][]}
   */
  log = [];
  /**
   * Each `[done, total]` that it reported.
   * @type {[number, number][]}
   */
  progress = [];
  /**
   * What it enqueued, if it succeeded.
   * @type {FollowUp[]}
   */
  followUps = [];
  /**
   * What it passed to `then`, if it succeeded.
   * @type {FollowUp | undefined}
   */
  // oxlint-disable-next-line no-thenable -- It has this name in every language, and is no function.
  then;
  /**
   * The children that it started, if it ended by waiting for them.
   * @type {FollowUp[]}
   */
  children = [];
  /**
   * The signals that it sent, if it succeeded. Each `id` is the target's.
   * @type {{ id: string, name: string, value: any }[]}
   */
  signals = [];
  /** @type {HttpRequest[]} */
  requests = [];
  /**
   * Its SQL and the parameters, with `BEGIN`, `COMMIT` and `ROLLBACK` for transactions.
   * @type {[string, any[]][]}
   */
  statements = [];
  /**
   * Its Redis commands.
   * @type {(string | Uint8Array)[][]}
   */
  commands = [];

  /**
   * @param {Job} job
   * @param {Date} startedAt
   */
  constructor(job, startedAt) {
    this.job = job;
    /** By the node's clock. */
    this.startedAt = startedAt;
  }

  /** The result as JSON, or its bytes if it is not JSON. If there is none, this throws, and says why. */
  get result() {
    if (this.resultBytes) return jsonOrBytes(this.resultBytes);
    const wait = this.waitingFor && `${this.waitingFor.reason} ${JSON.stringify(this.waitingFor.name)}`;
    const why = this.error?.split("\n")[0] ?? wait ?? `${this.delay} ms`;
    throw new Error(`${this.job.task} did not succeed: ${this.outcome}: ${why}`, { cause: this.exception });
  }
}

/** A job in a node's queue. It changes as the node runs. */
export class JobRecord {
  /** @type {"scheduled" | "ready" | "retrying" | "waiting" | "parked" | "succeeded" | "dead" | "cancelled"} */
  state = "scheduled";
  /** How many attempts it has spent. */
  attempt = 0;
  /**
   * Why its last run failed, why it is parked, or `expired`.
   * @type {string | undefined}
   */
  error;
  /** @type {Ends | undefined} */
  awaited;
  /**
   * Each run of its handler, also those that snoozed or waited.
   * @type {Report[]}
   */
  runs = [];

  /**
   * @param {import("./rules.js").NewJob} job
   * @param {string | undefined} parent
   */
  constructor({ id, task, queue, tenant, payload }, parent) {
    this.id = id;
    this.task = task;
    this.queue = queue;
    this.tenant = tenant;
    this.parent = parent;
    this.payloadBytes = payload;
  }

  /** The payload as JSON, or its bytes if it is not JSON. */
  get payload() {
    return jsonOrBytes(this.payloadBytes);
  }

  /** What it waits for, while its state is `waiting`. */
  get waitingFor() {
    return this.state === "waiting" ? this.runs.at(-1)?.waitingFor : undefined;
  }

  /** The `result` of its last run. */
  get result() {
    const last = this.runs.at(-1);
    if (!last) throw new Error(`${this.task} has not run: it is ${this.state}`);
    return last.result;
  }
}
