// The stores of every AsyncLocalStorage, for the code that is running now.

/** @typedef {Map<object, unknown> | undefined} Stores A map is never changed, only replaced. */

/** @type {{ stores: Stores, beforeChange?: () => void }} */
export const context = { stores: undefined };

/** @param {Stores} stores */
export function enter(stores) {
  if (stores === context.stores) return;
  context.beforeChange?.();
  context.stores = stores;
}

/** @type {(stores: Stores, work: Function, self: unknown, values: unknown[]) => any} */
export function runWith(stores, work, self, values) {
  const outer = context.stores;
  enter(stores);
  try {
    return work.apply(self, values);
  } finally {
    enter(outer);
  }
}

/**
 * Makes a callback run with the present stores. It costs nothing while there are none.
 * @param {any} callback
 */
export function bindContext(callback) {
  const { stores } = context;
  if (!stores || typeof callback !== "function") return callback;
  /** @type {(this: unknown, ...values: unknown[]) => unknown} */
  return function (...values) {
    return runWith(stores, callback, this, values);
  };
}
