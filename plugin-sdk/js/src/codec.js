// Values as the node takes them.

import { Invalid } from "./errors.js";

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
export function toJson(value, what, replacer = writeBigInt) {
  if (value instanceof Promise) throw new Invalid(`${what} is a promise: await it first`);
  try {
    return JSON.stringify(value, replacer) ?? "null";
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
 * As `JSON.parse`, but an integer that a number cannot hold exactly becomes a `BigInt`.
 * @param {string} json
 * @returns {any}
 */
export function parseJson(json) {
  // A reviver is slow, and every such integer has at least 16 digits.
  return /\d{16}/.test(json) ? JSON.parse(json, readBigInt) : JSON.parse(json);
}

/**
 * @param {string} _
 * @param {unknown} value
 * @param {{ source?: string }} [context]
 */
function readBigInt(_, value, { source = "" } = {}) {
  return typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
}

/**
 * @param {string} _
 * @param {unknown} value
 */
function writeBigInt(_, value) {
  return typeof value === "bigint" ? JSON.rawJSON(String(value)) : value;
}

/**
 * JSON that the plugin reads back itself. A large number gets an exponent, since its digits would read as a `BigInt`.
 * @param {unknown} value
 * @param {string} what
 */
export function toSavedJson(value, what) {
  return toJson(value, what, (key, part) => {
    const isLarge = typeof part === "number" && Number.isInteger(part) && !Number.isSafeInteger(part);
    return isLarge ? JSON.rawJSON(part.toExponential()) : writeBigInt(key, part);
  });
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
