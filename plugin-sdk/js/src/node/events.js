// npm's `events`, with the helpers that Node has gained since.

import npm from "events/events.js";

import { abortError } from "./internal/errors.js";

/** @type {typeof import("node:events").EventEmitter} */
export const EventEmitter = npm;
export const errorMonitor = Symbol.for("events.errorMonitor");
export const captureRejectionSymbol = Symbol.for("nodejs.rejection");
export const { defaultMaxListeners, listenerCount } = npm;

const { emit } = npm.prototype;
/** @type {(this: any, name: string | symbol, ...values: unknown[]) => boolean} */
npm.prototype.emit = function (name, ...values) {
  if (name === "error" && this._events?.[errorMonitor]) emit.call(this, errorMonitor, ...values);
  return emit.call(this, name, ...values);
};

/**
 * Listens to an EventEmitter or an EventTarget, and gives a function that stops listening.
 * @param {any} source
 * @param {string | symbol} name
 * @param {(...values: any[]) => void} listener
 * @returns {() => void}
 */
function listen(source, name, listener) {
  const [add, remove] = source.on ? ["on", "removeListener"] : ["addEventListener", "removeEventListener"];
  source[add](name, listener);
  return () => source[remove](name, listener);
}

/**
 * Calls `fail` when the source has an error or the signal aborts. Gives the functions that stop listening.
 * @param {any} source
 * @param {string | symbol} name
 * @param {AbortSignal | undefined} signal
 * @param {(error: unknown) => void} fail
 */
function listenForFailure(source, name, signal, fail) {
  if (signal?.aborted) throw abortError(signal);
  const stops = name !== "error" && source.on ? [listen(source, "error", fail)] : [];
  if (signal) stops.push(listen(signal, "abort", () => fail(abortError(signal))));
  return stops;
}

/** @type {(source: any, name: string | symbol, options?: { signal?: AbortSignal }) => Promise<any[]>} */
export function once(source, name, { signal } = {}) {
  return new Promise((resolve, reject) => {
    /** @type {(settle: Function, value: unknown) => void} */
    const finish = (settle, value) => {
      for (const stop of stops) stop();
      settle(value);
    };
    const stops = listenForFailure(source, name, signal, (error) => finish(reject, error));
    stops.push(listen(source, name, (...values) => finish(resolve, values)));
  });
}

/** @type {(source: any, name: string | symbol, options?: { signal?: AbortSignal, close?: string[] }) => AsyncIterableIterator<any[]>} */
export function on(source, name, { signal, close = [] } = {}) {
  /** @type {any[][]} */
  const events = [];
  /** @type {((result: any) => void)[]} */
  const readers = [];
  /** @type {unknown[]} Holds the error until a reader takes it. */
  const failures = [];
  let isDone = false;
  const last = () =>
    failures.length > 0 ? Promise.reject(failures.pop()) : Promise.resolve({ value: undefined, done: true });
  const finish = () => {
    isDone = true;
    for (const stop of stops) stop();
    for (const reader of readers.splice(0)) reader(last());
  };
  const stops = listenForFailure(source, name, signal, (error) => {
    failures.push(error);
    finish();
  });
  stops.push(...close.map((closing) => listen(source, closing, finish)));
  stops.push(
    listen(source, name, (...value) =>
      readers.length > 0 ? readers.shift()?.({ value, done: false }) : events.push(value),
    ),
  );
  return /** @type {any} */ ({
    next() {
      if (events.length > 0) return Promise.resolve({ value: events.shift(), done: false });
      return isDone ? last() : new Promise((resolve) => readers.push(resolve));
    },
    async return() {
      finish();
      return { value: undefined, done: true };
    },
    [Symbol.asyncIterator]() {
      return this;
    },
  });
}

/** @type {(signal: AbortSignal, listener: () => void) => Disposable} */
export function addAbortListener(signal, listener) {
  if (signal.aborted) queueMicrotask(listener);
  return { [Symbol.dispose]: listen(signal, "abort", listener) };
}

/** @type {(count?: number, ...sources: any[]) => void} */
export function setMaxListeners(count = npm.defaultMaxListeners, ...sources) {
  if (sources.length === 0) npm.defaultMaxListeners = count;
  for (const source of sources) source.setMaxListeners?.(count);
}

/** @param {any} source */
export const getMaxListeners = (source) => source.getMaxListeners?.() ?? npm.defaultMaxListeners;

/** @type {(source: any, name: string | symbol) => Function[]} An EventTarget does not show its listeners. */
export const getEventListeners = (source, name) => source.listeners?.(name) ?? [];

export default /** @type {typeof EventEmitter} */ (
  Object.assign(npm, {
    errorMonitor,
    captureRejectionSymbol,
    once,
    on,
    addAbortListener,
    setMaxListeners,
    getMaxListeners,
    getEventListeners,
  })
);
