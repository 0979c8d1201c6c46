// What a fake client has in the place of a node: jobs in memory, in the API's form.

import { Buffer } from "node:buffer";

import { convert } from "../client/answers.js";
import { conflict, NotFound, ResultTimeout } from "../client/errors.js";
import { hasEnded } from "../client/handle.js";
import { fullName, idConflict, refusal } from "../client/new-job.js";
import { parseJson, toJson } from "../src/codec.js";
import { FakeSchedules } from "./client-schedules.js";
import { FakeTenants } from "./client-tenants.js";

/** @typedef {Record<string, any> & { id: string, task: string, state: string }} ShownJob */

const NULL_FIELDS = `error group unique unique_for exclusive max_attempts timeout node plugin_digest parent follow_ups
  awaited progress run_at started_at finished_at waiting_for debounce debounce_max tenant cost expires_in
  expires_at`.split(/\s+/);
const DEFAULTS = {
  ...Object.fromEntries(NULL_FIELDS.map((name) => [name, null])),
  attempt: 0,
  priority: 0,
  headers: {},
  usage: [],
  failures: [],
  log: [],
};

/** Answers the client's requests in the place of its transport. */
export class FakeNode {
  /** @type {any[]} */
  enqueued = [];
  /** @type {{ id: string, name: string, value: unknown }[]} */
  signals = [];
  /**
   * The signals of each job, by their keys.
   * @type {WeakMap<ShownJob, Map<string | undefined, { name: string, at: Date, value: unknown }>>}
   */
  #inboxes = new WeakMap();
  /** @type {Map<string, ShownJob>} */
  #jobs = new Map();
  /** @type {Map<string, object>} */
  #outcomes = new Map();
  #tenants = new FakeTenants();
  #schedules = new FakeSchedules((job) => this.#store(job));

  /**
   * @template T
   * @param {import("../client/transport.js").Request<T>} request
   */
  async send({ method, path, body = "", idempotencyKey, signal, read, readConflict }) {
    signal?.throwIfAborted();
    const [route, query] = path.split("?");
    const [collection, id, ...rest] = route.split("/").slice(2).map(decodeURIComponent);
    if (method === "POST" && id === undefined) {
      const sent = parseJson(body);
      const jobs = [sent].flat().map((job) => this.#store(job));
      const message = jobs.find((receipt) => receipt.conflict)?.conflict;
      if (message) return readConflict?.(JSON.stringify({ error: { code: "conflict", message }, jobs }));
      return read(JSON.stringify(Array.isArray(sent) ? jobs : jobs[0]));
    }
    const parameters = new URLSearchParams(query);
    const answer = () => {
      if (collection === "schedules") {
        if (id === undefined) return this.#schedules.list(parameters);
        return this.#schedules.answer(id, rest[0] ?? method, parseJson(body || "{}"));
      }
      if (collection === "tenants") return this.#tenants.list([...this.#jobs.values()], parameters);
      if (collection === "queues") return this.#tenants.change(id, rest[1], rest[2], parseJson(body || "{}"));
      if (rest[0] === "signals") return this.#signal(this.#find(id), rest[1], parseJson(body), idempotencyKey);
      if (id !== undefined) return this.#answerFor(this.#find(id), method === "DELETE" ? "delete" : rest[0], parameters);
      return { jobs: this.#list(parameters), next: null };
    };
    return read(toJson(answer(), "the answer"));
  }

  /**
   * @param {unknown} _connection It is left alone.
   * @param {string} table
   * @param {import("../client/types.js").OutboxRow} row
   */
  insertRow(_connection, table, row) {
    this.#store(parseJson(row.job), table);
  }

  close() {}

  clear() {
    this.enqueued = [];
    this.signals = [];
    this.#jobs.clear();
    this.#outcomes.clear();
    this.#tenants = new FakeTenants();
    this.#schedules = new FakeSchedules((job) => this.#store(job));
  }

  /**
   * @param {string} task
   * @param {object} outcome
   */
  setOutcome(task, outcome) {
    this.#outcomes.set(fullName(task), outcome);
    for (const job of this.#jobs.values()) this.#settle(job);
  }

  /** @param {ShownJob} job */
  #settle(job) {
    const outcome = this.#outcomes.get(job.task);
    const now = new Date();
    if (outcome && !hasEnded(job)) Object.assign(job, outcome, { attempt: 1, started_at: now, finished_at: now });
  }

  /**
   * @param {any} sent
   * @param {string} [table]
   * @returns {{ id: string, duplicate: boolean, other_task?: string, conflict?: string }}
   */
  #store(sent, table) {
    const { delay, payload, payload_base64: base64, ...fields } = { queue: "default", ...sent };
    fields.task = fullName(fields.task);
    const bytes = base64 === undefined ? undefined : new Uint8Array(Buffer.from(base64, "base64"));
    const record = { ...convert(fields), ...(delay && { delay: parseInt(delay) }), ...(table && { table }) };
    if (bytes || payload !== undefined) record.payload = bytes ?? structuredClone(payload);
    const shownPayload = bytes ? shownBytes("payload", bytes) : { payload: payload ?? null };

    const holder =
      this.#jobs.get(fields.id) ?? (fields.debounce ? this.#debounceTarget(fields) : this.#uniqueHolder(fields));
    if (holder) {
      if (holder.id !== fields.id && takesUpdate(holder, fields)) this.#update(holder, record, shownPayload);
      const receipt = { id: holder.id, duplicate: true };
      if (holder.task === fields.task) return receipt;
      return { ...receipt, other_task: holder.task, ...(holder.id === fields.id && { conflict: idConflict(holder) }) };
    }
    this.enqueued.push(record);

    const now = new Date();
    const due = record.runAt ?? new Date(now.getTime() + (record.delay ?? record.debounce ?? 0));
    const start = due > now ? { state: "scheduled", run_at: due } : { state: "ready", run_at: null };
    const expiry = record.expiresIn && { expires_at: new Date(now.getTime() + record.expiresIn) };
    const job = { ...DEFAULTS, ...fields, ...shownPayload, ...start, ...expiry, enqueued_at: now };
    this.#jobs.set(job.id, job);
    this.#settle(job);
    return { id: job.id, duplicate: false };
  }

  /**
   * The job that a debounced one duplicates: the holder of its key if that takes the update, or else the one job that
   * waits behind the holder.
   * @param {Record<string, any>} job
   */
  #debounceTarget(job) {
    const [holder, successor] = this.#withKeyOf(job).filter((other) => !hasEnded(other));
    return holder && takesUpdate(holder, job) ? holder : successor;
  }

  /**
   * Gives a debounced job the payload and the headers of a later one.
   * @param {ShownJob} job
   * @param {Record<string, any>} later As `enqueued` would list it.
   * @param {object} shownPayload
   */
  #update(job, later, shownPayload) {
    const record = this.enqueued.findLast(({ id }) => id === job.id);
    for (const name of ["payload", "headers"]) {
      if (name in later) record[name] = later[name];
      else delete record[name];
    }
    delete job.payload;
    delete job.payload_base64;
    Object.assign(job, shownPayload, { headers: later.headers ?? {} });
    const due = Math.min(Date.now() + later.debounce, job.enqueued_at.getTime() + (record.debounceMax ?? Infinity));
    if (job.state === "scheduled") job.run_at = new Date(due);
  }

  /** @param {Record<string, any>} job */
  #withKeyOf({ queue, unique }) {
    return unique == null ? [] : [...this.#jobs.values()].filter((job) => job.queue === queue && job.unique === unique);
  }

  /**
   * The job that has not ended and has the same key, or else one whose `unique_for` has not run out.
   * @param {Record<string, any>} job
   */
  #uniqueHolder(job) {
    const jobs = this.#withKeyOf(job);
    const live = jobs.find((other) => !hasEnded(other));
    return live ?? jobs.find((ended) => ended.unique_for && Date.now() - ended.enqueued_at < parseInt(ended.unique_for));
  }

  /** @param {string} id */
  #find(id) {
    const job = this.#jobs.get(id);
    if (!job) throw new NotFound(`there is no job ${id}`, { code: "not_found" });
    return job;
  }

  /**
   * @param {ShownJob} job
   * @param {string} name
   * @param {unknown} value
   * @param {string | undefined} key
   */
  #signal(job, name, value, key) {
    const inbox = this.#inboxes.get(job) ?? new Map();
    const duplicate = inbox.has(key);
    if (!duplicate) {
      if (hasEnded(job)) throw conflict(`job ${job.id} is ${job.state}, so it takes no signal`);
      this.#inboxes.set(job, inbox.set(key, { name, at: new Date(), value }));
      this.signals.push({ id: job.id, name, value });
    }
    return { id: job.id, name, duplicate };
  }

  /**
   * @param {ShownJob} job
   * @param {string | undefined} action
   * @param {URLSearchParams} parameters
   */
  #answerFor(job, action, parameters) {
    const was = job.state;
    if (action === undefined) {
      const signals = [...(this.#inboxes.get(job)?.values() ?? [])];
      if (!parameters.has("wait") || hasEnded(job)) return { ...job, steps: [], signals, calls: [] };
      throw new ResultTimeout(`a fake client runs no job: say how ${job.task} ends with \`succeed\` or \`fail\``);
    }
    // No handler runs here, so no job has descendants.
    if (action === "cancel" && parameters.has("children") && hasEnded(job)) return { was };
    if (action === "delete") {
      this.#jobs.delete(job.id);
    } else if (action === "cancel" && !hasEnded(job)) {
      Object.assign(job, { state: "cancelled", finished_at: new Date() });
    } else if (action === "retry" && (was === "dead" || was === "cancelled")) {
      const holder = this.#uniqueHolder(job);
      if (holder && !hasEnded(holder)) {
        const advice = "let that one end, or cancel it";
        throw conflict(`job ${job.id} cannot be retried while job ${holder.id} holds its unique key: ${advice}`);
      }
      this.#settle(Object.assign(job, { state: "ready", attempt: 0, error: null, finished_at: null }));
    } else {
      const done = action === "retry" ? "retried" : "cancelled";
      throw conflict(`job ${job.id} is ${was}, so it cannot be ${done}`);
    }
    return { was };
  }

  /** @param {URLSearchParams} filters */
  #list(filters) {
    let jobs = [...this.#jobs.values()].toReversed();
    for (const [name, value] of filters) {
      if (name === "state") jobs = jobs.filter((job) => value.split(",").includes(job.state));
      else if (name === "task") jobs = jobs.filter((job) => [job.task, job.task.split(".")[0]].includes(value));
      else if (["queue", "group", "tenant", "parent"].includes(name)) jobs = jobs.filter((job) => job[name] === value);
      else if (name !== "limit") throw refusal(`a fake filters by state, task, queue, group, tenant and parent, not \`${name}\``);
    }
    return jobs;
  }
}

/**
 * Whether `job` is debounced and has never started, and `later` is a debounced job of its task and its tenant.
 * @param {ShownJob} job
 * @param {Record<string, any>} later
 */
function takesUpdate(job, later) {
  const isAlike = job.task === later.task && job.tenant === (later.tenant ?? null);
  return Boolean(job.debounce && later.debounce) && job.started_at === null && isAlike;
}

/**
 * The field in which the API shows these bytes.
 * @param {string} name
 * @param {Uint8Array} bytes
 */
export function shownBytes(name, bytes) {
  try {
    return { [name]: parseJson(new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes)) };
  } catch {
    return { [`${name}_base64`]: Buffer.from(bytes).toString("base64") };
  }
}
