// AsyncLocalStorage. A plugin's promises get slower only once it has made one.

import { carryStores } from "./async-carrying.js";
import { context, enter, runWith } from "./context.js";

export class AsyncLocalStorage {
  /** @param {{ defaultValue?: unknown }} [options] */
  constructor(options) {
    this.defaultValue = options?.defaultValue;
    carryStores();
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
    enter(new Map(context.stores).set(this, store));
  }

  disable() {
    this.enterWith(undefined);
  }
}
