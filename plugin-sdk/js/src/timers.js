// Timers and immediates, as Node has them. loop.js runs them.

import { host } from "./host.js";

/** @typedef {(callback: () => void) => void} Runner */

const MAX_DELAY = 2 ** 31 - 1;

/** Milliseconds, by a clock that never goes back. */
export const now = () => Number(host.poll.monotonicNs()) / 1e6;

/**
 * Who a new timer belongs to. A job's timers end with it. Those of top-level code last as long as the instance.
 * @type {"job" | "instance" | "next job"}
 */
let owner = "job";
let lastId = 0;
/** @type {Timeout[]} The soonest is first. */
let timeouts = [];
/** @type {Map<number, Timeout>} Those that have been turned into numbers. */
const byId = new Map();
/** @type {Set<Immediate>} */
let immediates = new Set();

class Handle {
  #hasRef = true;

  /**
   * @param {(...values: any[]) => unknown} callback
   * @param {unknown[]} values
   */
  constructor(callback, values) {
    if (typeof callback !== "function")
      throw new TypeError(`a timer's callback must be a function, not ${typeof callback}`);
    this.fire = () => void callback.apply(this, values);
  }

  ref() {
    this.#hasRef = true;
    return this;
  }

  unref() {
    this.#hasRef = false;
    return this;
  }

  hasRef() {
    return this.#hasRef;
  }
}

class Immediate extends Handle {
  [Symbol.dispose]() {
    immediates.delete(this);
  }
}

class Timeout extends Handle {
  id = ++lastId;
  owner = owner;
  due = 0;
  isCleared = false;

  /**
   * @param {(...values: any[]) => unknown} callback
   * @param {unknown} delay
   * @param {unknown[]} values
   * @param {boolean} repeats
   */
  constructor(callback, delay, values, repeats) {
    super(callback, values);
    this.delay = Number(delay) >= 1 && Number(delay) <= MAX_DELAY ? Number(delay) : 1;
    this.repeats = repeats;
    this.refresh();
  }

  /** Starts the delay again, also after the timer has fired. */
  refresh() {
    if (this.isCleared) return this;
    this.#unschedule();
    this.due = now() + this.delay;
    timeouts.splice(countDueBy(this.due), 0, this);
    return this;
  }

  close() {
    this.#unschedule();
    this.isCleared = true;
    byId.delete(this.id);
    return this;
  }

  #unschedule() {
    for (let index = countDueBy(this.due) - 1; timeouts[index]?.due === this.due; index--) {
      if (timeouts[index] === this) timeouts.splice(index, 1);
    }
  }

  [Symbol.dispose]() {
    this.close();
  }

  [Symbol.toPrimitive]() {
    byId.set(this.id, this);
    return this.id;
  }

  toJSON() {
    return Number(this);
  }
}

/** @param {number} time */
function countDueBy(time) {
  let [low, high] = [0, timeouts.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (timeouts[middle].due <= time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @type {(callback: (...values: any[]) => unknown, delay?: number, ...values: unknown[]) => Timeout} */
export const setTimeout = (callback, delay, ...values) => new Timeout(callback, delay, values, false);

/** @type {typeof setTimeout} */
export const setInterval = (callback, delay, ...values) => new Timeout(callback, delay, values, true);

/** @param {unknown} timer */
export function clearTimeout(timer) {
  if (timer instanceof Timeout) timer.close();
  else if (typeof timer === "number" || typeof timer === "string") byId.get(Number(timer))?.close();
}

export const clearInterval = clearTimeout;

/**
 * @param {(...values: any[]) => unknown} callback
 * @param {...unknown} values
 */
export function setImmediate(callback, ...values) {
  const immediate = new Immediate(callback, values);
  immediates.add(immediate);
  return immediate;
}

/** @param {unknown} immediate */
export function clearImmediate(immediate) {
  immediates.delete(/** @type {Immediate} */ (immediate));
}

/** The loop's side of the timers. */
export const schedule = {
  get hasImmediates() {
    return immediates.size > 0;
  },

  /** Whether a callback is to come that may settle a promise. An interval without a ref is a library's housekeeping. */
  get canWake() {
    return immediates.size > 0 || timeouts.some((timeout) => timeout.hasRef() || !timeout.repeats);
  },

  /** Milliseconds until the next callback, if there is one. */
  delay() {
    if (immediates.size > 0) return 0;
    return timeouts.length > 0 ? Math.max(0, timeouts[0].due - now()) : undefined;
  },

  /** @param {Runner} run */
  runImmediates(run) {
    for (const immediate of Array.from(immediates)) if (immediates.delete(immediate)) run(immediate.fire);
  },

  /** @param {Runner} run */
  runTimers(run) {
    if (timeouts.length === 0) return;
    for (const time = now(); timeouts[0]?.due <= time;) {
      const timeout = /** @type {Timeout} */ (timeouts.shift());
      if (timeout.repeats) timeout.refresh();
      else byId.delete(timeout.id);
      run(timeout.fire);
    }
  },

  /** @param {boolean} isLoading Whether top-level code is running. */
  setLoading(isLoading) {
    owner = isLoading ? "instance" : "job";
  },

  /**
   * Gives a function that tells whether code may still be waiting for one of the dropped callbacks.
   * @param {Runner} run
   * @returns {() => boolean}
   */
  dropJob(run) {
    if (timeouts.length === 0 && immediates.size === 0) return () => false;
    // Caches forget the time that they have read with such a timer. If it never fired, their entries would never expire.
    const resets = timeouts.filter((timeout) => timeout.delay === 1 && !timeout.repeats && !timeout.hasRef());
    for (const timeout of resets) run(timeout.close().fire);
    const dropped = timeouts.filter((timeout) => timeout.owner === "job");
    const hadImmediates = immediates.size > 0;
    for (const timeout of dropped) byId.delete(timeout.id);
    timeouts = timeouts.filter((timeout) => timeout.owner !== "job");
    immediates = new Set();
    return () => hadImmediates || dropped.some((timeout) => timeout.hasRef() && !timeout.isCleared);
  },

  /**
   * The timers that `work` starts are for the next job.
   * @param {() => void} work
   */
  carryOver(work) {
    owner = "next job";
    work();
    owner = "job";
    immediates.clear();
  },

  /** @param {Runner} run */
  resume(run) {
    if (timeouts.length === 0) return;
    for (const timeout of timeouts.filter((each) => each.owner === "next job")) {
      timeout.owner = "job";
      if (!timeout.repeats && !timeout.isCleared) run(timeout.close().fire);
    }
  },
};
