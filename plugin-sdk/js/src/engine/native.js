// What the build adds to the engine. build/glue.js has the other side.

/**
 * @typedef {object} Native
 * @property {ArrayBuffer} memory The engine's memory, from `MEMORY_START` on.
 * @property {number} scratch Where in `memory` the area is that layout.js describes.
 * @property {Record<string, () => void>} imports Each takes its parameters from the scratch area, and leaves its result there.
 * @property {(size: number) => number} malloc
 * @property {(address: number) => void} free
 * @property {() => void} runMicrotasks Throws what a microtask throws.
 * @property {() => void} runMicrotask The same, for only the next one.
 * @property {(promise: Promise<unknown>) => number} promiseState 0 if pending, 1 if fulfilled, 2 if rejected.
 * @property {(promise: Promise<unknown>) => any} promiseResult
 * @property {string[]} files Those that the bundle was made from.
 * @property {ArrayBuffer} origins See build/origins.js.
 * @property {(error: Error, sites: NodeJS.CallSite[]) => string} prepareStackTrace Calls `formatStack`, also when the stack is full.
 * @property {(index: number) => void} onExport The SDK sets this and those below.
 * @property {(error: Error, sites: NodeJS.CallSite[]) => string} formatStack
 * @property {(promise: Promise<unknown>, reason: unknown, isHandled: number) => void} onRejection
 * @property {Record<string, (argument: any) => unknown>} build What the build calls before it saves the memory.
 */

/** @type {Native} */
export const native = Reflect.get(globalThis, "thalloNative");
Reflect.deleteProperty(globalThis, "thalloNative");

/**
 * The value of a promise that has settled already, as those of `crypto.subtle` have.
 * @template T
 * @param {Promise<T>} promise
 * @returns {T}
 */
export function settleNow(promise) {
  const state = native.promiseState(promise);
  if (state === 1) return native.promiseResult(promise);
  promise.catch(() => {});
  throw state === 2 ? native.promiseResult(promise) : new TypeError("the promise is still pending");
}
