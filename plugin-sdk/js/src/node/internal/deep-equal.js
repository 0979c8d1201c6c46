// `util.isDeepStrictEqual`. npm's `assert` has one too, but it imports `util` and is larger than all the rest of it.

import { isAnyArrayBuffer, isBoxedPrimitive } from "../util/types.js";

/** @param {object} value */
const keysOf = (value) =>
  Reflect.ownKeys(value).filter((key) => Object.prototype.propertyIsEnumerable.call(value, key));

/**
 * What an object holds besides its enumerable properties.
 * @param {any} value
 * @returns {unknown[]}
 */
function contents(value) {
  if (Array.isArray(value)) return [value.length];
  if (value instanceof Date || isBoxedPrimitive(value)) return [value.valueOf()];
  if (value instanceof RegExp) return [String(value), value.lastIndex];
  if (value instanceof Error) return [value.name, value.message];
  if (value instanceof URL) return [value.href];
  if (value instanceof DataView) return [new Uint8Array(value.buffer, value.byteOffset, value.byteLength)];
  return isAnyArrayBuffer(value) ? [new Uint8Array(value)] : [];
}

/**
 * @param {any} left
 * @param {any} right
 * @param {[object, object][]} path The pairs that are being compared, so that a cycle ends.
 * @returns {boolean}
 */
function isEqual(left, right, path) {
  if (Object.is(left, right)) return true;
  if (typeof left !== "object" || typeof right !== "object" || !left || !right) return false;
  if (Object.getPrototypeOf(left) !== Object.getPrototypeOf(right)) return false;
  if (path.some((pair) => pair[0] === left && pair[1] === right)) return true;
  /** @type {(a: unknown, b: unknown) => boolean} */
  const same = (a, b) => isEqual(a, b, [...path, [left, right]]);
  if (left instanceof Map || left instanceof Set) {
    const unmatched = [...right];
    for (const entry of left) {
      const at = unmatched.findIndex((other) => same(entry, other));
      if (at < 0) return false;
      unmatched.splice(at, 1);
    }
    if (unmatched.length > 0) return false;
  }
  const [keys, held] = [keysOf(left), contents(right)];
  return (
    keys.length === keysOf(right).length &&
    contents(left).every((part, at) => same(part, held[at])) &&
    keys.every((key) => Object.hasOwn(right, key) && same(left[key], right[key]))
  );
}

/** @type {(left: unknown, right: unknown) => boolean} */
export const isDeepStrictEqual = (left, right) => isEqual(left, right, []);
