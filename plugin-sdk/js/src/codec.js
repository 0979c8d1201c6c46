// Values as the node takes them.

import { Invalid } from "./errors.js";
import { parseExactly, stringifyExactly } from "./exact-json.js";

export const encoder = new TextEncoder();
export const decoder = new TextDecoder();
const strictDecoder = new TextDecoder("utf-8", { fatal: true });

/**
 * @param {unknown} value
 * @param {string} what
 */
export function text(value, what) {
  if (typeof value !== "string") throw new Invalid(`${what} must be a string, not ${typeof value}`);
  return value;
}

/**
 * @param {unknown} value
 * @param {string} what
 */
export function toJson(value, what, stringify = withBigInts) {
  if (value instanceof Promise) throw new Invalid(`${what} is a promise: await it first`);
  try {
    return stringify(value) ?? "null";
  } catch (error) {
    throw new Invalid(`${what} does not encode: ${error}`);
  }
}

/**
 * @param {Uint8Array} bytes
 * @param {string} what
 * @returns {any}
 */
export function fromJson(bytes, what) {
  try {
    return bytes.length === 0 ? null : parseJson(strictDecoder.decode(bytes));
  } catch (error) {
    throw new Invalid(`${what} does not decode: ${error}`);
  }
}

/**
 * JSON if it is that, and otherwise the bytes. No bytes read as `null`.
 * @param {Uint8Array} bytes
 * @returns {any}
 */
export function jsonOrBytes(bytes) {
  try {
    return fromJson(bytes, "it");
  } catch {
    return bytes;
  }
}

/**
 * As `JSON.parse`, but an integer that a number cannot hold exactly becomes a `BigInt`.
 * @param {string} json
 * @returns {any}
 */
export function parseJson(json) {
  // A reviver is slow, and every such integer has at least 16 digits.
  return /\d{16}/.test(json) ? parseExactly(json) : JSON.parse(json);
}

/**
 * As `JSON.stringify`, but a `BigInt` is written as its digits.
 * @param {unknown} value
 * @returns {string | undefined}
 */
function withBigInts(value) {
  try {
    return JSON.stringify(value);
  } catch {
    // A replacer is slow, so only a value that needs it pays. Any other fault comes up again.
    return stringifyExactly(value, spellBigInt);
  }
}

/** @param {unknown} part */
function spellBigInt(part) {
  return typeof part === "bigint" ? String(part) : undefined;
}

/** @param {unknown} part */
function spellLargeNumber(part) {
  const isLarge = typeof part === "number" && Number.isInteger(part) && !Number.isSafeInteger(part);
  return isLarge ? part.toExponential() : spellBigInt(part);
}

/**
 * JSON that the plugin reads back itself. A large number gets an exponent, since its digits would read as a `BigInt`.
 * @param {unknown} value
 * @param {string} what
 */
export function toSavedJson(value, what) {
  return toJson(value, what, (whole) => stringifyExactly(whole, spellLargeNumber));
}

/**
 * Bytes as they are, and anything else as JSON.
 * @param {unknown} value
 * @param {string} what
 */
export function toBytes(value, what) {
  return value instanceof Uint8Array ? value : encoder.encode(toJson(value, what));
}

/**
 * A number, if that holds it exactly.
 * @param {bigint} integer
 */
export function narrow(integer) {
  return Number.isSafeInteger(Number(integer)) ? Number(integer) : integer;
}
