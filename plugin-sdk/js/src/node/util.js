import { errno } from "unenv/node/internal/os/constants";

import { isDeepStrictEqual } from "./internal/deep-equal.js";
import { invalidType, unavailable } from "./internal/errors.js";
import { format, formatWithOptions, inspect, stripVTControlCharacters } from "./internal/inspect.js";
import process from "./process.js";
import timers from "./timers/promises.js";
import types from "./util/types.js";

const [WebTextDecoder, WebTextEncoder] = [TextDecoder, TextEncoder];
export { format, formatWithOptions, inspect, stripVTControlCharacters, isDeepStrictEqual, types };
export { WebTextDecoder as TextDecoder, WebTextEncoder as TextEncoder };

const CUSTOM = Symbol.for("nodejs.util.promisify.custom");
Reflect.set(setTimeout, CUSTOM, timers.setTimeout);
Reflect.set(setImmediate, CUSTOM, timers.setImmediate);

/** @param {any} original */
export function promisify(original) {
  if (typeof original !== "function") throw invalidType("original", "of type function", original);
  if (original[CUSTOM]) return original[CUSTOM];
  /** @type {(this: unknown, ...values: unknown[]) => Promise<unknown>} */
  const promised = function (...values) {
    return new Promise((resolve, reject) => {
      original.call(this, ...values, (/** @type {unknown} */ error, /** @type {unknown} */ value) =>
        error ? reject(error) : resolve(value),
      );
    });
  };
  Object.defineProperties(promised, Object.getOwnPropertyDescriptors(original));
  return Object.defineProperty(promised, CUSTOM, { value: promised, configurable: true });
}
promisify.custom = CUSTOM;

/** @param {(...values: any[]) => Promise<unknown>} original */
export function callbackify(original) {
  if (typeof original !== "function") throw invalidType("original", "of type function", original);
  /** @type {(this: unknown, ...values: any[]) => void} */
  return function (...values) {
    const done = values.pop().bind(this);
    const falsy = { code: "ERR_FALSY_VALUE_REJECTION" };
    original.apply(this, values).then(
      (value) => process.nextTick(done, null, value),
      (reason) =>
        process.nextTick(
          done,
          reason || Object.assign(new Error("Promise was rejected with falsy value"), falsy, { reason }),
        ),
    );
  };
}

/** @type {(Child: Function, Parent: Function) => void} */
export function inherits(Child, Parent) {
  if (!Parent?.prototype) throw invalidType("superCtor", "of type function", Parent);
  Object.defineProperty(Child, "super_", { value: Parent, writable: true, configurable: true });
  Object.setPrototypeOf(Child.prototype, Parent.prototype);
}

/** @type {(original: Function, message: string, code?: string) => Function} */
export function deprecate(original, message, code) {
  let hasWarned = false;
  /** @type {(this: unknown, ...values: unknown[]) => unknown} */
  const deprecated = function (...values) {
    if (!hasWarned) process.emitWarning(message, "DeprecationWarning", code);
    hasWarned = true;
    return new.target ? Reflect.construct(original, values, new.target) : original.apply(this, values);
  };
  if (original.prototype) deprecated.prototype = original.prototype;
  return Object.setPrototypeOf(deprecated, original);
}

/** @param {string} section Its messages are logged if the variable `NODE_DEBUG` lists it. */
export function debuglog(section) {
  const isEnabled = () => (process.env.NODE_DEBUG ?? "").toUpperCase().split(",").includes(section.toUpperCase());
  /** @param {unknown[]} values */
  const log = (...values) => void (isEnabled() && console.error(`${section.toUpperCase()}: ${format(...values)}`));
  return Object.defineProperty(log, "enabled", { get: isEnabled });
}

/** @param {AbortSignal} signal */
export async function aborted(signal) {
  if (!signal.aborted) await new Promise((resolve) => signal.addEventListener("abort", resolve, { once: true }));
}

/** @param {number} number */
export function getSystemErrorName(number) {
  return Object.entries(errno).find(([, value]) => value === -number)?.[0] ?? `Unknown system error ${number}`;
}

/** @type {(style: unknown, text: string) => string} A job's log has no colours. */
export const styleText = (_, text) => text;
/** @param {unknown} text */
export const toUSVString = (text) =>
  new TextDecoder("utf-8", { ignoreBOM: true }).decode(new TextEncoder().encode(`${text}`));
export const debug = debuglog;
export const { isArray } = Array;
export const { MIMEParams, MIMEType, parseArgs } = unavailable("util", "use a package from npm");

/** @type {Record<string, (value: any) => boolean>} Node 23 removed these, but old packages call them. */
const checks = {
  isBoolean: (value) => typeof value === "boolean",
  isBuffer: (value) => value?.constructor?.isBuffer?.(value) === true,
  isDate: types.isDate,
  isError: types.isNativeError,
  isFunction: (value) => typeof value === "function",
  isNull: (value) => value === null,
  isNullOrUndefined: (value) => value === null || value === undefined,
  isNumber: (value) => typeof value === "number",
  isObject: (value) => typeof value === "object" && value !== null,
  isPrimitive: (value) => Object(value) !== value,
  isRegExp: types.isRegExp,
  isString: (value) => typeof value === "string",
  isSymbol: (value) => typeof value === "symbol",
  isUndefined: (value) => value === undefined,
};

export default {
  format, formatWithOptions, inspect, stripVTControlCharacters, isDeepStrictEqual, types, TextDecoder, TextEncoder,
  promisify, callbackify, inherits, deprecate, debuglog, debug, aborted, getSystemErrorName, styleText, toUSVString,
  isArray, MIMEParams, MIMEType, parseArgs,
  _extend: Object.assign,
  ...checks,
};
