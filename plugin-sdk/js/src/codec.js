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
export function toJson(value, what) {
  if (value instanceof Promise) throw new Invalid(`${what} is a promise: await it first`);
  try {
    return JSON.stringify(value) ?? "null";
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
    return bytes.length === 0 ? null : JSON.parse(strictDecoder.decode(bytes));
  } catch (error) {
    throw new Invalid(`${what} does not decode: ${error}`);
  }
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
 * The bindings live in a realm of their own, so `instanceof Uint8Array` is false of their bytes.
 * @param {Uint8Array} bytes
 */
export function adopt(bytes) {
  return new Uint8Array(bytes);
}

/**
 * A number, if that holds it exactly.
 * @param {bigint} integer
 */
export function narrow(integer) {
  return Number.isSafeInteger(Number(integer)) ? Number(integer) : integer;
}
