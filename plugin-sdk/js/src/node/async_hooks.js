import { AsyncLocalStorage } from "./internal/async-storage.js";
import { context, runWith } from "./internal/context.js";
import { unavailable } from "./internal/errors.js";

export class AsyncResource {
  #stores = context.stores;

  /** @type {(work: Function, type?: string, self?: unknown) => Function} */
  static bind(work, _type, self) {
    return new AsyncResource().bind(work, self);
  }

  /** @type {(work: Function, self?: unknown, ...values: unknown[]) => any} */
  runInAsyncScope(work, self, ...values) {
    return runWith(this.#stores, work, self, values);
  }

  /** @type {(work: Function, self?: unknown) => Function} */
  bind(work, self) {
    const stores = this.#stores;
    /** @type {(this: unknown, ...values: unknown[]) => unknown} */
    const bound = function (...values) {
      return runWith(stores, work, self ?? this, values);
    };
    return Object.defineProperty(bound, "length", { value: work.length });
  }

  emitDestroy() {
    return this;
  }

  asyncId() {
    return 0;
  }

  triggerAsyncId() {
    return 0;
  }
}

export { AsyncLocalStorage };
/** Node too gives 0 where it tracks nothing. */
export const executionAsyncId = () => 0;
export const triggerAsyncId = () => 0;
export const { createHook, executionAsyncResource } = unavailable("async_hooks", "use AsyncLocalStorage");

export default {
  AsyncLocalStorage, AsyncResource, executionAsyncId, triggerAsyncId, createHook, executionAsyncResource,
};
