// Arguments that may be text or any kind of bytes.

import { Buffer } from "./buffer-class.js";
import { invalidType } from "./errors.js";

/**
 * Shares the memory of what it is given.
 * @param {any} value
 * @param {any} [encoding]
 * @returns {Buffer<ArrayBuffer>}
 */
export function toBytes(value, encoding, name = "data") {
  if (typeof value === "string") return Buffer.from(value, encoding === "buffer" ? undefined : encoding);
  if (ArrayBuffer.isView(value))
    return Buffer.from(/** @type {ArrayBuffer} */ (value.buffer), value.byteOffset, value.byteLength);
  if (value instanceof ArrayBuffer) return Buffer.from(value);
  throw invalidType(name, "of type string or an instance of Buffer, TypedArray, or DataView", value);
}

/** @type {(bytes: Uint8Array | ArrayBuffer, encoding?: any) => any} A Buffer, or text if there is an encoding. */
export const encoded = (bytes, encoding) =>
  encoding && encoding !== "buffer" ? toBytes(bytes).toString(encoding) : toBytes(bytes);
