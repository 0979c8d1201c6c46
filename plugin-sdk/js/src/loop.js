// The event loop: one job at a time, on the node's `poll.wait`.

import { native } from "./engine/native.js";
import { host } from "./host.js";
import { schedule } from "./timers.js";

/** @typedef {{ readable: boolean, writable: boolean }} Events */

/**
 * How a job ended. `origin` is set if the error did not come from the handler.
 * @template [Value=unknown]
 * @typedef {{ value: Value } | { error: unknown, origin?: string }} Outcome
 */

/** A library's reaction to a closed socket may be a chain of immediates, but not an endless one. */
const MAX_CLOSING_TURNS = 100;

/**
 * `process.on` sets the first two. Each gives true if it has handled the error, which then does not fail the job.
 * @type {{
 *   uncaught?: (error: unknown) => boolean,
 *   rejected?: (reason: unknown, promise: Promise<unknown>) => boolean,
 *   beforeHandler?: () => Promise<void>,
 * }}
 */
export const hooks = {};

/** @type {(() => void)[]} */
const startHooks = [];
/** @type {(() => void)[]} */
const endHooks = [];
/** @type {Set<Watcher>} */
const watchers = new Set();
/** @type {Map<Promise<unknown>, unknown>} */
const unhandled = new Map();
/** @type {(() => void)[]} */
let ticks = [];
/** @type {Outcome | undefined} */
let outcome;
let inJob = false;

native.onRejection = (promise, reason, isHandled) =>
  void (isHandled ? unhandled.delete(promise) : unhandled.set(promise, reason));

/** False between jobs, which includes the time that the hooks of `onJobEnd` run in. */
export const isInJob = () => inJob;

/** @param {() => void} hook */
export const onJobStart = (hook) => void startHooks.push(hook);

/**
 * The hook runs once the job's timers and watchers are gone. Errors that follow from it are ignored,
 * and a timer that follows from it, such as one to connect again, fires when the next job starts.
 * @param {() => void} hook
 */
export const onJobEnd = (hook) => void endHooks.push(hook);

/**
 * @param {(...values: any[]) => unknown} callback
 * @param {...unknown} values
 */
export function nextTick(callback, ...values) {
  ticks.push(values.length > 0 ? () => callback(...values) : callback);
}

class Watcher {
  readable = false;
  writable = false;
  hasRef = true;

  /**
   * @param {number} id
   * @param {(events: Events) => void} onReady
   */
  constructor(id, onReady) {
    this.id = id;
    this.onReady = onReady;
    watchers.add(this);
  }

  ref() {
    this.hasRef = true;
  }

  /** The loop no longer counts on it to settle the handler's promise. */
  unref() {
    this.hasRef = false;
  }

  close() {
    watchers.delete(this);
  }
}

/**
 * Calls `onReady` for as long as the stream or call has an event that the watcher's `readable` or `writable` asks for.
 * @param {number} id
 * @param {(events: Events) => void} onReady
 */
export const watch = (id, onReady) => new Watcher(id, onReady);

/**
 * Runs the loop until `work` has settled, or an error is left uncaught.
 * @template Value
 * @param {() => Promise<Value>} work
 * @returns {Outcome<Value>}
 */
export function runJob(work) {
  [inJob, outcome] = [true, undefined];
  for (const hook of startHooks) runCallback(hook);
  schedule.resume(runCallback);
  runCallback(() =>
    work().then(
      (value) => (outcome ??= { value }),
      (error) => (outcome ??= { error }),
    ),
  );
  // oxlint-disable-next-line no-unmodified-loop-condition -- The callbacks that `turn` runs set it.
  while (!outcome) turn();
  return outcome;
}

/**
 * Drops what the job has left behind, so that none of it runs in the next.
 * @param {boolean} hasFailed Whether the job has failed, or any job of the batch.
 */
export function endJob(hasFailed) {
  inJob = false;
  watchers.clear();
  const hasLostWork = schedule.dropJob(runCallback);
  if (endHooks.length > 0) runEndHooks();
  // When one branch of `Promise.all` fails, the others are cut off. A queue or a lock that outlives the job would wait
  // for them for ever, or run what is queued behind them in another job. By now, pools have cleared their idle timers.
  if (hasFailed && hasLostWork()) host.instance.retire();
}

function runEndHooks() {
  schedule.carryOver(() => {
    for (const hook of endHooks) runCallback(hook);
    for (let turns = 0; turns < MAX_CLOSING_TURNS && schedule.hasImmediates; turns++)
      schedule.runImmediates(runCallback);
  });
}

/**
 * Runs `work` and its promises without waiting for anything, as the build does with top-level code.
 * @param {() => Promise<unknown>} work
 */
export function runWithoutWaiting(work) {
  [inJob, outcome] = [true, undefined];
  runCallback(() =>
    work().then(
      (value) => (outcome ??= { value }),
      (error) => (outcome ??= { error }),
    ),
  );
  for (let turns = 0; turns < MAX_CLOSING_TURNS && schedule.hasImmediates; turns++) schedule.runImmediates(runCallback);
  inJob = false;
  return /** @type {Outcome | undefined} */ (outcome);
}

function turn() {
  const wanted = [...watchers].filter((watcher) => watcher.readable || watcher.writable);
  if (!schedule.canWake && !wanted.some((watcher) => watcher.hasRef)) {
    // It may wait for something that an earlier job left unfinished, and so would every later job.
    host.instance.retire();
    outcome = {
      error: new Error("the handler waits for a promise that can never settle: no timer, request or socket is left"),
    };
    return;
  }
  const delay = schedule.delay();
  if (wanted.length > 0 || delay !== 0) {
    const ready = host.poll.wait(wanted, delay === undefined ? undefined : BigInt(Math.ceil(delay * 1e6)));
    const byId = new Map(ready.map((events) => [events.id, events]));
    for (const watcher of wanted) {
      const events = byId.get(watcher.id);
      if (events && watchers.has(watcher)) runUnlessEnded(() => watcher.onReady(events));
    }
  }
  schedule.runImmediates(runUnlessEnded);
  schedule.runTimers(runUnlessEnded);
}

/** @param {() => void} callback */
function runUnlessEnded(callback) {
  if (!outcome) runCallback(callback);
}

/**
 * Runs one callback, and then all the ticks and promises that follow from it, in Node's order.
 * @param {() => void} callback
 */
function runCallback(callback) {
  guard(callback);
  do {
    while (ticks.length > 0) {
      const batch = ticks;
      ticks = [];
      for (const tick of batch) guard(tick);
    }
    while (!guard(native.runMicrotasks));
    if (ticks.length === 0 && unhandled.size > 0) reportRejections();
  } while (ticks.length > 0);
}

function reportRejections() {
  const rejections = [...unhandled];
  unhandled.clear();
  if (!inJob) return;
  for (const [promise, reason] of rejections) {
    // As a tick, so that the promises that a listener starts get to run.
    ticks.push(() => hooks.rejected?.(reason, promise) || fail(reason, "Unhandled rejection"));
  }
}

/**
 * Gives false if the callback threw.
 * @param {() => void} callback
 */
function guard(callback) {
  try {
    callback();
    return true;
  } catch (error) {
    reportUncaught(error);
    return false;
  }
}

/** @param {unknown} error */
export function reportUncaught(error) {
  try {
    if (inJob && !hooks.uncaught?.(error)) fail(error, "Uncaught exception");
  } catch (thrown) {
    fail(thrown, "Uncaught exception");
  }
}

/**
 * A job does not succeed if its handler's last turn left an error behind.
 * @param {unknown} error
 * @param {string} origin
 */
function fail(error, origin) {
  if (!outcome || "value" in outcome) outcome = { error, origin };
}
