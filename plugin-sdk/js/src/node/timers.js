// The global timers. Each call looks them up anew, since AsyncLocalStorage replaces them.

import promises from "./timers/promises.js";

/** @type {(name: string, promised?: Function) => (...values: any[]) => any} */
function forward(name, promised) {
  /** @param {unknown[]} values */
  const call = (...values) => Reflect.get(globalThis, name)(...values);
  return Object.assign(call, { [Symbol.for("nodejs.util.promisify.custom")]: promised });
}

export const setTimeout = forward("setTimeout", promises.setTimeout);
export const setImmediate = forward("setImmediate", promises.setImmediate);
export const setInterval = forward("setInterval");
export const { clearTimeout, clearImmediate, clearInterval } = globalThis;
export { promises };

export default { setTimeout, setImmediate, setInterval, clearTimeout, clearImmediate, clearInterval, promises };
