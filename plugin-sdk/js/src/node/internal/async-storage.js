// AsyncLocalStorage. The engine does not tell when an `await` resumes, so the build turns each `await` into a call
// of `then` in a plugin that holds this file, and `then` carries the stores.

import { onJobEnd } from "../../loop.js";
import { bindContext, context, runWith } from "./context.js";

let isCarrying = false;

function startCarrying() {
  isCarrying = true;
  // `enterWith` has no end of its own.
  onJobEnd(() => void (context.stores = undefined));
  /** @param {any} callback Also without stores, so that an `enterWith` in it ends with it. */
  const isolate = (callback) => {
    const { stores } = context;
    return typeof callback === "function" ? (/** @type {unknown} */ value) => runWith(stores, callback, undefined, [value]) : callback;
  };
  const { then } = Promise.prototype;
  /** @type {(this: Promise<unknown>, fulfilled: unknown, rejected: unknown) => Promise<unknown>} */
  const carryingThen = function (fulfilled, rejected) {
    return then.call(this, isolate(fulfilled), isolate(rejected));
  };
  Reflect.set(Promise.prototype, "then", carryingThen);
  for (const name of ["setTimeout", "setInterval", "setImmediate", "queueMicrotask"]) {
    const start = Reflect.get(globalThis, name);
    /** @type {(callback: unknown, ...values: unknown[]) => unknown} */
    const carrying = (callback, ...values) => start(bindContext(callback), ...values);
    Reflect.set(globalThis, name, Object.defineProperties(carrying, Object.getOwnPropertyDescriptors(start)));
  }
}

export class AsyncLocalStorage {
  /** @param {{ defaultValue?: unknown }} [options] */
  constructor(options) {
    this.defaultValue = options?.defaultValue;
    if (!isCarrying) startCarrying();
  }

  /** @param {Function} work */
  static bind(work) {
    const run = AsyncLocalStorage.snapshot();
    /** @type {(this: unknown, ...values: unknown[]) => unknown} */
    return function (...values) {
      return run(() => work.apply(this, values));
    };
  }

  /** @returns {(work: Function, ...values: unknown[]) => unknown} */
  static snapshot() {
    const { stores } = context;
    return (work, ...values) => runWith(stores, work, undefined, values);
  }

  getStore() {
    return context.stores?.has(this) ? context.stores.get(this) : this.defaultValue;
  }

  /** @type {(store: unknown, work: Function, ...values: unknown[]) => any} */
  run(store, work, ...values) {
    return runWith(new Map(context.stores).set(this, store), work, undefined, values);
  }

  /** @type {(work: Function, ...values: unknown[]) => any} */
  exit(work, ...values) {
    return this.run(undefined, work, ...values);
  }

  /** @param {unknown} store */
  enterWith(store) {
    context.stores = new Map(context.stores).set(this, store);
  }

  disable() {
    this.enterWith(undefined);
  }
}
