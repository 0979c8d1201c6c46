// A store's rules for jobs: which are duplicates, which runs next, and what each outcome leads to.

import { hasEnded } from "../client/handle.js";
import { endOf } from "./children.js";
import { RankedJobs, Turns } from "./order.js";
import { JobRecord } from "./records.js";
import { DEFAULT_MAX_ATTEMPTS, LONGEST, pluginOf } from "./rules.js";
import { Inbox } from "./signals.js";

/** @import { Ended } from "thallo:plugin/children@1.1.0" */
/** @import { Call } from "./children.js" */
/** @import { Suspension } from "./effects.js" */
/** @import { Ends, Report } from "./records.js" */
/** @import { NewJob } from "./rules.js" */

const FIRST_BACKOFF = 1000;
const MAX_BACKOFF = 3_600_000;
const MAX_THROTTLE = 3_600_000;

/**
 * A stored job.
 * @typedef {object} Entry
 * @property {JobRecord} record
 * @property {NewJob} spec
 * @property {number} maxAttempts
 * @property {number} uniqueUntil
 * @property {Map<string, Uint8Array>} steps
 * @property {Map<string, Call>} calls
 * @property {Inbox} inbox
 * @property {Suspension} [suspension] What it last waited for.
 * @property {{ entry: Entry, call: Call }} [caller] Set for a child.
 * @property {{ remaining: number, results?: Ended[] }} [awaits] Set for a `then` job.
 * @property {Wait} [countsToward] Set for a follow-up that a `then` job waits for, until its first end.
 * @property {Entry[]} [group] The members of its group, once it has joined them.
 * @property {RankedJobs | Turns} [waitsIn] Where it is, while it waits for a time or for its turn.
 * @property {number} [expiresAt]
 * @property {{ due: number, latest: number }} [debounce] Set for as long as a later job may replace its payload.
 * @property {Entry} [successor] The debounced job that gets its unique key when it ends.
 */

/**
 * Counts the ends of the follow-ups that a `then` job waits for, and keeps them in `results` if it has asked for that.
 * @typedef {{ waiting: Entry, remaining: number, ends: Ends, results?: Ended[] }} Wait
 */

/** All of a node's queues, and its clock. They share one order, as if one worker served them all. */
export class Queue {
  /** @type {Map<string, Entry>} */
  entries = new Map();
  #ready = new Turns();
  #timed = new RankedJobs();
  /** The jobs whose expiry counts, by its time. */
  #expiring = new RankedJobs();
  /** @type {Map<string, Entry[]>} */
  #groups = new Map();
  /** @type {Map<string, Entry>} */
  #uniqueHolders = new Map();
  /**
   * Until when each tenant is held, by `throttleKey`.
   * @type {Map<string, number>}
   */
  #throttles = new Map();

  /** @param {number} now */
  constructor(now) {
    this.now = now;
  }

  /**
   * Gives `undefined` for a duplicate.
   * @param {NewJob} spec
   * @param {string | undefined} parent
   */
  add(spec, parent) {
    this.#promoteDue();
    const holder = this.#uniqueHolders.get(uniqueKey(spec));
    const isUpdate = spec.debounce !== undefined && holder && !hasEnded(holder.record) && !this.entries.has(spec.id);
    if (isUpdate) return this.#debounce(holder, spec, parent);
    const entry = this.#store(spec, parent);
    if (entry) this.#startAt(entry, spec.run_at ?? this.now + (spec.delay ?? spec.debounce ?? 0));
    return entry;
  }

  /**
   * @param {string} parent
   * @param {NewJob[]} jobs
   * @param {NewJob | undefined} thenJob
   */
  addFollowUps(parent, jobs, thenJob) {
    const waiting = thenJob && this.#store(thenJob, parent);
    const ends = { succeeded: 0, dead: 0, cancelled: 0, duplicates: 0 };
    const results = thenJob?.results ? [] : undefined;
    const wait = waiting && { waiting, remaining: jobs.length, ends, results };
    if (waiting) waiting.awaits = wait;
    if (wait && jobs.length === 0) this.#release(wait);
    for (const job of jobs) {
      const entry = this.add(job, parent);
      if (entry) entry.countsToward = wait;
      else if (wait) this.#count(wait, { id: job.id, state: "duplicate", value: new Uint8Array() });
    }
  }

  /**
   * @param {Entry} parent
   * @param {Call} call
   * @param {NewJob[]} jobs
   */
  addChildren(parent, call, jobs) {
    for (const job of jobs) {
      const child = this.#newEntry(job, parent.spec.id);
      child.caller = { entry: parent, call };
      call.children.push(child.record);
      this.#startAt(child, job.run_at ?? this.now + (job.delay ?? 0));
    }
  }

  /**
   * Gives false if the job has ended, or can take no more signals.
   * @param {Entry} entry
   * @param {string} name
   * @param {Uint8Array} value
   */
  signal(entry, name, value) {
    if (hasEnded(entry.record) || !entry.inbox.add(name, value, this.now)) return false;
    this.#wakeIfOver(entry);
    return true;
  }

  /** @param {Entry} entry It has not ended. */
  cancel(entry) {
    this.#end(entry, "cancelled");
  }

  /**
   * The job's children and follow-ups, theirs, and so on. Each comes after its parent.
   * @param {Entry} entry
   */
  descendantsOf(entry) {
    // A job is stored after its parent, so one pass finds them all.
    const ids = new Set([entry.spec.id]);
    return [...this.entries.values()].filter(({ record }) => ids.has(record.parent ?? "") && ids.add(record.id));
  }

  /**
   * Gives a dead or cancelled job all its attempts again, or makes a retrying one due now.
   * @param {Entry} entry
   */
  retry(entry) {
    const { record, spec, awaits } = entry;
    if (hasEnded(record)) {
      const holder = this.#uniqueHolders.get(uniqueKey(spec));
      if (holder && !hasEnded(holder.record)) {
        throw new Error(`job ${spec.id} cannot be retried while job ${holder.spec.id} holds its unique key`);
      }
      if (spec.unique) this.#uniqueHolders.set(uniqueKey(spec), entry);
      Object.assign(record, { state: "scheduled", attempt: 0, error: undefined });
      [entry.group, entry.successor] = [undefined, undefined];
      for (const call of entry.calls.values()) call.isStale = true;
    }
    this.#stopExpiry(entry);
    entry.expiresAt = undefined;
    if (!awaits?.remaining) this.#makeReady(entry);
  }

  /**
   * Gives the next job to run. If none is ready, the clock moves to when one is, but not past `until`.
   * @param {number} until
   */
  claim(until) {
    for (;;) {
      this.#promoteDue();
      const entry = this.#ready.pop();
      if (entry) {
        entry.waitsIn = undefined;
        const heldUntil = entry.spec.exclusive ? undefined : this.#throttles.get(throttleKey(entry.spec));
        if (heldUntil === undefined || heldUntil <= this.now) return claimed(entry);
        this.#putOff(entry, "ready", heldUntil);
      } else {
        const next = Math.min(this.#timed.firstRank, this.#expiring.firstRank);
        if (next === Infinity || next > until) return undefined;
        this.now = next;
      }
    }
  }

  /**
   * A claimed job, and the ready ones that may share a call with it, up to `size` in all.
   * @param {Entry} first
   * @param {number} size
   */
  fillBatch(first, size) {
    const { task, queue, exclusive } = first.spec;
    const mayJoin = (/** @type {Entry} */ { spec }) => spec.task === task && spec.queue === queue && !spec.exclusive;
    return [first, ...this.#ready.take(first, exclusive ? 0 : size - 1, mayJoin).map(claimed)];
  }

  /**
   * For jobs that were claimed and did not run. They go to the front.
   * @param {Entry[]} entries
   */
  handBack(entries) {
    for (const entry of entries.toReversed()) (entry.waitsIn = this.#ready).pushFirst(entry);
  }

  /** @param {string} task */
  unpark(task) {
    for (const entry of this.entries.values()) {
      if (entry.record.state === "parked" && entry.record.task === task) this.#makeReady(entry);
    }
  }

  /**
   * @param {Entry} entry
   * @param {Report} report
   * @param {Suspension | undefined} suspension
   */
  settle(entry, report, suspension) {
    const { record } = entry;
    record.runs.push(report);
    record.error = report.error;
    if (suspension) return this.#suspend(entry, suspension);
    const delay = report.delay === undefined ? undefined : Math.min(report.delay, LONGEST);
    if (report.outcome === "snooze" || report.outcome === "throttle") {
      if (report.outcome === "throttle") this.#throttle(entry, delay ?? 0);
      // A snoozed job goes on with the same attempt, so it expires only if that fails.
      else this.#stopExpiry(entry);
      return this.#putOff(entry, "scheduled", this.now + (delay ?? 0));
    }
    record.attempt++;
    if (report.outcome === "retry" && record.attempt < entry.maxAttempts) {
      const backoff = Math.min(FIRST_BACKOFF * 2 ** (record.attempt - 1), MAX_BACKOFF);
      this.#startExpiry(entry);
      return this.#putOff(entry, "retrying", this.now + (delay ?? backoff));
    }
    this.#end(entry, report.outcome === "succeeded" ? "succeeded" : "dead");
  }

  /**
   * @param {Entry} entry
   * @param {Suspension} suspension
   */
  #suspend(entry, suspension) {
    this.#stopExpiry(entry);
    [entry.record.state, entry.suspension] = ["waiting", suspension];
    if (suspension.until !== Infinity) this.#putOff(entry, "waiting", suspension.until);
    // The test may have sent the signal while the handler was still running.
    this.#wakeIfOver(entry);
  }

  /** @param {Entry} entry */
  #wakeIfOver(entry) {
    if (entry.record.state === "waiting" && entry.suspension?.isOver()) this.#makeReady(entry);
  }

  /**
   * Gives the job's payload to `holder`, or else to the job that waits for `holder`'s key. If there is no such job,
   * this one is stored to be it.
   * @param {Entry} holder
   * @param {NewJob} spec
   * @param {string | undefined} parent
   */
  #debounce(holder, spec, parent) {
    const takesUpdate = (/** @type {Entry} */ entry) =>
      entry.debounce !== undefined && entry.spec.task === spec.task && entry.spec.tenant === spec.tenant;
    const entry = takesUpdate(holder) ? holder : holder.successor;
    if (!entry || hasEnded(entry.record)) return (holder.successor = this.#newEntry(spec, parent));
    if (!entry.debounce || !takesUpdate(entry)) return undefined;
    entry.spec = { ...entry.spec, payload: spec.payload, headers: spec.headers };
    entry.record.payloadBytes = spec.payload;
    const due = (entry.debounce.due = Math.min(this.now + (spec.debounce ?? 0), entry.debounce.latest));
    // A job that has joined its group keeps its place there.
    if (entry === holder && !entry.group && (due > this.now || entry.record.state === "scheduled")) {
      this.#startAt(entry, due);
    }
    return undefined;
  }

  /**
   * @param {NewJob} spec
   * @param {string | undefined} parent
   */
  #store(spec, parent) {
    const holder = this.#uniqueHolders.get(uniqueKey(spec));
    // The `unique_for` of a job that has ended does not drop a debounced one, since that would lose an update.
    const isHeld = holder && (!hasEnded(holder.record) || (spec.debounce === undefined && holder.uniqueUntil > this.now));
    if (isHeld || this.entries.has(spec.id)) return undefined;
    const entry = this.#newEntry(spec, parent);
    if (spec.unique) this.#uniqueHolders.set(uniqueKey(spec), entry);
    return entry;
  }

  /**
   * @param {NewJob} spec
   * @param {string | undefined} parent
   */
  #newEntry(spec, parent) {
    /** @type {Entry} */
    const entry = {
      record: new JobRecord(spec, parent),
      spec,
      maxAttempts: spec.max_attempts ?? DEFAULT_MAX_ATTEMPTS,
      uniqueUntil: this.now + (spec.unique_for ?? 0),
      steps: new Map(),
      calls: new Map(),
      inbox: new Inbox(),
      expiresAt: spec.expires_in === undefined ? spec.expires_at : this.now + spec.expires_in,
    };
    if (spec.debounce !== undefined) {
      entry.debounce = { due: this.now + spec.debounce, latest: this.now + (spec.debounce_max ?? LONGEST) };
    }
    this.entries.set(spec.id, entry);
    this.#startExpiry(entry);
    return entry;
  }

  /**
   * @param {Entry} entry
   * @param {number} due
   */
  #startAt(entry, due) {
    if (due > this.now) this.#putOff(entry, "scheduled", due);
    else this.#makeReady(entry);
  }

  /**
   * @param {Entry} entry
   * @param {JobRecord["state"]} state
   * @param {number} due
   */
  #putOff(entry, state, due) {
    stopWaiting(entry);
    entry.record.state = state;
    (entry.waitsIn = this.#timed).insert(due, entry);
  }

  /**
   * @param {Entry} entry
   * @param {number} delay
   */
  #throttle({ spec }, delay) {
    const until = this.now + Math.min(delay, MAX_THROTTLE);
    this.#throttles.set(throttleKey(spec), Math.max(until, this.#throttles.get(throttleKey(spec)) ?? until));
  }

  /** @param {Entry} entry */
  #startExpiry(entry) {
    if (entry.expiresAt === undefined) return;
    // Only a job that has run can be there already.
    if (entry.record.runs.length > 0) this.#stopExpiry(entry);
    this.#expiring.insert(entry.expiresAt, entry);
  }

  /** @param {Entry} entry */
  #stopExpiry(entry) {
    if (entry.expiresAt !== undefined) this.#expiring.remove(entry);
  }

  #promoteDue() {
    while (this.#expiring.firstRank <= this.now) {
      const [entry] = this.#expiring.take(1);
      [entry.record.error, entry.expiresAt] = ["expired", undefined];
      this.#end(entry, "cancelled");
    }
    while (this.#timed.firstRank <= this.now) {
      const [entry] = this.#timed.take(1);
      entry.waitsIn = undefined;
      this.#makeReady(entry);
    }
  }

  /**
   * A job joins its group when it is first due, and keeps its place until it ends. Only a group's head runs.
   * @param {Entry} entry
   */
  #makeReady(entry) {
    const { queue, group } = entry.spec;
    stopWaiting(entry);
    entry.record.state = "ready";
    if (group && !entry.group) {
      const key = `${queue}\n${group}`;
      this.#groups.set(key, (entry.group = this.#groups.get(key) ?? []));
      if (entry.group.push(entry) > 1) return;
    }
    (entry.waitsIn = this.#ready).push(entry);
  }

  /**
   * @param {Entry} entry
   * @param {"succeeded" | "dead" | "cancelled"} state
   */
  #end(entry, state) {
    const { group, successor, countsToward, caller } = entry;
    stopWaiting(entry);
    this.#stopExpiry(entry);
    [entry.record.state, entry.debounce, entry.countsToward] = [state, undefined, undefined];
    if (group) {
      const place = group.indexOf(entry);
      group.splice(place, 1);
      if (place === 0 && group.length > 0) this.#makeReady(group[0]);
    }
    // A successor that has expired meanwhile has no debounce any more.
    if (successor?.debounce) {
      this.#uniqueHolders.set(uniqueKey(successor.spec), successor);
      this.#startAt(successor, successor.debounce.due);
    }
    if (countsToward) this.#count(countsToward, endOf(entry.record));
    if (caller) {
      caller.call.noteEnd(entry.record);
      this.#wakeIfOver(caller.entry);
    }
  }

  /**
   * @param {Wait} wait
   * @param {Ended} end
   */
  #count(wait, end) {
    wait.ends[end.state === "duplicate" ? "duplicates" : end.state]++;
    wait.results?.push(end);
    if (--wait.remaining === 0) this.#release(wait);
  }

  /** @param {Wait} wait */
  #release({ waiting, ends }) {
    waiting.record.awaited = ends;
    if (!hasEnded(waiting.record)) this.#makeReady(waiting);
  }
}

/**
 * Marks a job that has been taken from its line to run. From now on its payload stays.
 * @param {Entry} entry
 */
function claimed(entry) {
  [entry.waitsIn, entry.debounce] = [undefined, undefined];
  return entry;
}

/** @param {Entry} entry */
function stopWaiting(entry) {
  entry.waitsIn?.remove(entry);
  entry.waitsIn = undefined;
}

/**
 * A queue's name has no control character, so this key is never ambiguous.
 * @param {NewJob} spec
 */
function uniqueKey({ queue, unique = "" }) {
  return `${queue}\n${unique}`;
}

/**
 * A throttle holds a tenant in one queue. With no tenant, it holds one plugin's jobs that have none.
 * @param {NewJob} spec
 */
function throttleKey({ queue, tenant, task }) {
  return tenant === undefined ? `${queue}\n\n${pluginOf(task)}` : `${queue}\n${tenant}`;
}
