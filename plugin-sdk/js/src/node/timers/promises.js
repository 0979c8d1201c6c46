import { abortError } from "../internal/errors.js";

/** @typedef {{ signal?: AbortSignal, ref?: boolean }} Options */

/**
 * @param {(done: () => void) => any} start
 * @param {(timer: any) => void} clear
 * @param {unknown} value
 * @param {Options} [options]
 */
function wait(start, clear, value, { signal, ref = true } = {}) {
  return new Promise((resolve, reject) => {
    if (signal?.aborted) throw abortError(signal);
    const abort = () => {
      clear(timer);
      reject(abortError(/** @type {AbortSignal} */ (signal)));
    };
    const timer = start(() => {
      signal?.removeEventListener("abort", abort);
      resolve(value);
    });
    if (!ref) timer.unref();
    signal?.addEventListener("abort", abort, { once: true });
  });
}

/** @type {(delay?: number, value?: unknown, options?: Options) => Promise<unknown>} */
export const setTimeout = (delay, value, options) =>
  wait((done) => globalThis.setTimeout(done, delay), clearTimeout, value, options);

/** @type {(value?: unknown, options?: Options) => Promise<unknown>} */
export const setImmediate = (value, options) => wait(globalThis.setImmediate, clearImmediate, value, options);

/** @type {(delay?: number, value?: unknown, options?: Options) => AsyncGenerator<unknown>} */
export async function* setInterval(delay = 1, value, options) {
  for (let due = performance.now() + delay; ; due += delay)
    yield await setTimeout(Math.max(due - performance.now(), 0), value, options);
}

export const scheduler = {
  /** @type {(delay: number, options?: Options) => Promise<unknown>} */
  wait: (delay, options) => setTimeout(delay, undefined, options),
  yield: () => setImmediate(),
};

export default { setTimeout, setImmediate, setInterval, scheduler };
