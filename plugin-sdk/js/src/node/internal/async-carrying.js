// Carries the stores of AsyncLocalStorage across `await`, promises and timers. The engine has no hook for that, so:
// - A microtask runs with the stores of the code that queued it. Markers in the queue show where those change.
// - `then` keeps the stores of its caller for its callbacks, and `await` is made to call `then`.

import { native } from "../../engine/native.js";
import { reportUncaught } from "../../loop.js";
import { bindContext, context, runWith } from "./context.js";

const settled = Promise.resolve();
const { then } = Promise.prototype;
// Without this, each marker would be made by the stand-in for `Promise` below, which is slower.
Object.defineProperty(settled, "constructor", { value: undefined });

/** @type {import("./context.js").Stores[]} For each marker in the queue, the stores of the microtasks just before it. */
const marked = [];
let markersPassed = 0;
let isStepping = false;

function mark() {
  marked.push(context.stores);
  then.call(settled, onMarker);
}

/** The first marker runs the rest of the queue itself, one microtask at a time. */
function onMarker() {
  marked.shift();
  markersPassed++;
  if (isStepping) return;
  isStepping = true;
  for (mark(); marked.length > 0;) {
    const before = markersPassed;
    context.stores = marked[0];
    try {
      native.runMicrotask();
    } catch (error) {
      reportUncaught(error);
    }
    if (markersPassed === before) mark();
  }
  context.stores = undefined;
  isStepping = false;
}

/** @param {any} callback Also without stores, since the code that settles the promise may have some. */
function keepStores(callback) {
  const { stores } = context;
  return typeof callback === "function"
    ? (/** @type {unknown} */ value) => runWith(stores, callback, undefined, [value])
    : callback;
}

export function carryStores() {
  if (context.beforeChange) return;
  context.beforeChange = mark;
  /** @type {(this: Promise<unknown>, fulfilled: unknown, rejected: unknown) => Promise<unknown>} */
  const carryingThen = function (fulfilled, rejected) {
    return then.call(this, keepStores(fulfilled), keepStores(rejected));
  };
  Reflect.set(Promise.prototype, "then", carryingThen);
  // `await` skips `then` only for a promise whose constructor is the engine's own `Promise`.
  globalThis.Promise = Promise.prototype.constructor = new Proxy(Promise, {});
  for (const name of ["setTimeout", "setInterval", "setImmediate"]) {
    const start = Reflect.get(globalThis, name);
    /** @type {(callback: unknown, ...values: unknown[]) => unknown} */
    const carrying = (callback, ...values) => start(bindContext(callback), ...values);
    Reflect.set(globalThis, name, Object.defineProperties(carrying, Object.getOwnPropertyDescriptors(start)));
  }
}
