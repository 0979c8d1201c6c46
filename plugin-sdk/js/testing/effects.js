// An attempt's state, steps and follow-ups, within a node's limits. All but the steps wait for its success.

import { parseJson } from "../src/codec.js";
import { Failed, Invalid, TooLarge } from "../src/errors.js";
import { FollowUp } from "./records.js";
import { checkName, checkSize, parseJob, pluginOf, size } from "./rules.js";
import { denied, traceHeaders } from "./servers.js";

/** @import { NewJob } from "./rules.js" */

/**
 * The wait with which an attempt ends. The job runs again at `until`, or sooner once `isOver` gives true.
 * @typedef {{ reason: "signal" | "children", name: string, until: number, isOver: () => boolean }} Suspension
 */

/**
 * A new job twice: as the handler wrote it, and as the queue takes it.
 * @typedef {{ followUp: FollowUp, spec: NewJob }} AdoptedJob
 */

const MAX_BYTES = 32 << 20;
const MAX_FOLLOW_UPS = 100_000;
const MAX_STEPS = 1000;
/** What a key, a job or a header counts for beside its own text. */
export const OVERHEAD = 32;

/** Counts the bytes of an attempt's effects. */
export class Budget {
  #spent = 0;

  /** @param {number} count */
  spend(count) {
    if (this.#spent + count > MAX_BYTES) {
      throw new TooLarge("the job's state, follow-ups and steps are past the limit of 32 MiB");
    }
    this.#spent += count;
  }
}

/** The interfaces `steps` and `workflow` of the WIT. */
export class Steps {
  /**
   * Set once a signal or a call has told the handler that it must wait.
   * @type {Suspension | undefined}
   */
  suspension;
  hasSentSignal = false;
  #saved;
  #budget;
  #now;
  #used = 0;
  /** @type {Set<string>} */
  #begun = new Set();
  /** @type {Set<string>} */
  #running = new Set();

  /**
   * @param {Map<string, Uint8Array>} saved
   * @param {Budget} budget
   * @param {Date} now
   */
  constructor(saved, budget, now) {
    this.#saved = saved;
    this.#budget = budget;
    this.#now = BigInt(now.getTime());
  }

  /** @param {string} name */
  beginStep(name) {
    this.takeName(name);
    const saved = this.#saved.get(name);
    if (!saved && this.suspension) throw new Failed(`the job must wait, so the step ${JSON.stringify(name)} cannot begin`);
    return this.#count(saved);
  }

  /**
   * Counts a wait for a signal or for children as a step.
   * @param {string} effect
   */
  beginWait(effect) {
    this.refuseInside(effect);
    this.#refuseAfterSignal(effect);
    this.#count(new Uint8Array());
  }

  /**
   * An attempt may use each name once, for a step or for a call.
   * @param {string} name
   */
  takeName(name) {
    if (this.#begun.has(checkName("step name", name))) {
      throw new Invalid(`the step name ${JSON.stringify(name)} is used twice: give each step its own`);
    }
    this.#begun.add(name);
  }

  /** @param {string} name */
  enterStep(name) {
    this.#running.add(name);
  }

  /** @param {string} name */
  leaveStep(name) {
    this.#running.delete(name);
  }

  /**
   * @param {string} name
   * @param {Uint8Array} value
   * @param {() => void} [commit] Commits a transaction of which the result is a part.
   */
  save(name, value, commit) {
    this.#count(checkSize("the step's result", value));
    commit?.();
    this.#saved.set(name, value);
  }

  /**
   * @param {string} name
   * @param {bigint} ms
   */
  wait(name, ms) {
    this.#refuseAfterSignal("wait");
    const saved = this.beginStep(name);
    const end = saved ? new TextDecoder().decode(saved) : String(this.#now + ms);
    if (!saved) this.save(name, new TextEncoder().encode(end));
    if (!/^\d+$/.test(end)) {
      throw new Invalid(`the result of the step ${JSON.stringify(name)} does not decode: it is not a time`);
    }
    return BigInt(end) > this.#now ? BigInt(end) - this.#now : 0n;
  }

  /** @param {string} effect */
  refuseInside(effect) {
    if (this.#running.size === 0) return;
    const step = `the step ${JSON.stringify([...this.#running].at(-1))}`;
    throw new Invalid(`cannot ${effect} inside ${step}: a later attempt would skip it. Do that outside the step`);
  }

  /** @param {string} effect */
  #refuseAfterSignal(effect) {
    if (!this.hasSentSignal) return;
    throw new Invalid(`cannot ${effect} after sending a signal, which leaves only when this job succeeds`);
  }

  /** @param {Uint8Array | undefined} value */
  #count(value) {
    if (this.#used >= MAX_STEPS) throw new TooLarge(`the job is past the limit of ${MAX_STEPS} steps`);
    this.#budget.spend(value?.length ?? 0);
    if (value) this.#used++;
    return value;
  }
}

/**
 * The interface `sql-once` of the WIT: a step around a transaction.
 * @param {import("./servers.js").Servers} servers
 * @param {Steps} steps
 */
export function sqlOnce(servers, steps) {
  return {
    begin(/** @type {string} */ database, /** @type {string} */ name) {
      servers.database(database);
      const saved = steps.beginStep(name);
      return saved ? { tag: "saved", val: saved } : { tag: "open", val: { ...servers.begin(database), step: name } };
    },
    commit(/** @type {{ step: string, commit: () => void }} */ { step, commit }, /** @type {Uint8Array} */ value) {
      steps.save(step, value, commit);
    },
  };
}

/**
 * The interface `state` of the WIT.
 * @param {Map<string, Uint8Array>} committed
 * @param {Budget} budget
 * @param {Steps} steps
 */
export function pendingState(committed, budget, steps) {
  const read = new Set();
  /** @type {Map<string, Uint8Array | undefined>} */
  const writes = new Map();

  /**
   * @param {string} key
   * @param {Uint8Array} [value]
   */
  function write(key, value) {
    steps.refuseInside(value ? "write state" : "delete state");
    const added = writes.has(key) ? -(writes.get(key)?.length ?? 0) : size(key) + OVERHEAD;
    budget.spend(added + (value?.length ?? 0));
    writes.set(key, value);
  }

  return {
    get(/** @type {string} */ key) {
      checkName("state key", key);
      steps.refuseInside("read state");
      if (writes.has(key)) return writes.get(key);
      if (!read.has(key)) budget.spend(size(key) + OVERHEAD);
      read.add(key);
      return committed.get(key);
    },
    set(/** @type {string} */ key, /** @type {Uint8Array} */ value) {
      write(checkName("state key", key), checkSize("the value", value));
    },
    delete: (/** @type {string} */ key) => write(checkName("state key", key)),
    commit() {
      for (const [key, value] of writes) {
        if (value) committed.set(key, value);
        else committed.delete(key);
      }
    },
  };
}

/** Checks the jobs that a handler makes, and keeps its follow-ups. */
export class PendingFollowUps {
  /** @type {AdoptedJob[]} */
  jobs = [];
  /** @type {AdoptedJob | undefined} */
  thenJob;
  #report;
  #grants;
  #budget;
  #steps;
  #newId;

  /**
   * @param {import("./records.js").Report} report
   * @param {import("./servers.js").Grants} grants
   * @param {Budget} budget
   * @param {Steps} steps
   * @param {() => string} newId
   */
  constructor(report, grants, budget, steps, newId) {
    this.#report = report;
    this.#grants = grants;
    this.#budget = budget;
    this.#steps = steps;
    this.#newId = newId;
  }

  /**
   * @param {string} text
   * @param {Uint8Array} payload
   */
  enqueue(text, payload) {
    this.#steps.refuseInside("enqueue");
    const job = parseJob(text, payload, this.#report.startedAt.getTime());
    refuseResults(job);
    this.checkGrant(job, "follow-up");
    if (this.jobs.length === MAX_FOLLOW_UPS) {
      throw new TooLarge(`the job is past the limit of ${MAX_FOLLOW_UPS} follow-ups`);
    }
    const adopted = this.#adopt(job, text);
    this.jobs.push(adopted);
    return adopted.spec.id;
  }

  /**
   * @param {string} text
   * @param {Uint8Array} payload
   */
  setThen(text, payload) {
    this.#steps.refuseInside("call `then`");
    const job = parseJob(text, payload, this.#report.startedAt.getTime());
    if ("delay" in job || "run_at" in job) {
      throw new Invalid("a `then` job takes no `delay` or `run_at`: it can snooze");
    }
    if ("debounce" in job) throw new Invalid("a `then` job takes no `debounce`: it starts when the follow-ups end");
    if ("id" in job) throw new Invalid("a `then` job takes no `id`: `unique` keeps it from being stored twice");
    this.checkGrant(job, "follow-up");
    if (this.thenJob) throw new Invalid("a job has one `then` at most");
    this.thenJob = this.#adopt(job, text);
    return this.thenJob.spec.id;
  }

  /**
   * A child is built as a follow-up is, and its call keeps it.
   * @param {string} text
   * @param {Uint8Array} payload
   */
  newChild(text, payload) {
    const job = parseJob(text, payload, this.#report.startedAt.getTime());
    const field = ["id", "debounce", "unique"].find((name) => name in job);
    if (field) throw new Invalid(`a child takes no \`${field}\`: its call starts it exactly once`);
    refuseResults(job);
    this.checkGrant(job, "child");
    return this.#adopt(job, text);
  }

  /**
   * The task of the follow-up or the `then` job with this id, if there is one.
   * @param {string} id
   */
  taskOf(id) {
    const isIt = (/** @type {AdoptedJob | undefined} */ job) => job?.spec.id === id;
    return (isIt(this.thenJob) ? this.thenJob : this.jobs.find(isIt))?.spec.task;
  }

  /**
   * @param {{ task: string, exclusive?: string }} job
   * @param {string} what
   */
  checkGrant({ task, exclusive }, what) {
    if (!exclusive && pluginOf(task) === pluginOf(this.#report.job.task)) return;
    if (["*", `${pluginOf(task)}.*`, task].some((pattern) => this.#grants.enqueue.has(pattern))) return;
    throw denied(`${exclusive ? "an exclusive" : "a"} ${what} of the task ${task}`, "enqueue");
  }

  /**
   * @param {ReturnType<typeof parseJob>} job
   * @param {string} text
   */
  #adopt(job, text) {
    const parent = this.#report.job;
    const headers = { ...job.headers, ...traceHeaders(parent.headers, job.headers) };
    const inherited = { queue: job.queue ?? parent.queue, tenant: job.tenant ?? parent.tenant };
    const spec = { ...job, ...inherited, id: job.id ?? this.#newId(), headers };
    const texts = [spec.id, spec.task, spec.group, spec.unique, spec.tenant, ...Object.entries(headers).flat()];
    this.#budget.spend(spec.payload.length + size(texts.join("")) + (1 + Object.keys(headers).length) * OVERHEAD);
    return { followUp: new FollowUp(spec, parseJson(text)), spec };
  }
}

/** @param {{ results?: boolean }} job */
function refuseResults({ results }) {
  if (results) throw new Invalid("only a `then` job takes `results`");
}
