import { Buffer, kMaxLength } from "./internal/buffer-class.js";

export { Buffer, kMaxLength };
export const INSPECT_MAX_BYTES = 50;

/** @param {number} size */
export function SlowBuffer(size) {
  return Buffer.alloc(size);
}
SlowBuffer.prototype = Buffer.prototype;

export const kStringMaxLength = 2 ** 29 - 24;
export const constants = { MAX_LENGTH: kMaxLength, MAX_STRING_LENGTH: kStringMaxLength };

/** @param {Uint8Array | ArrayBuffer} bytes */
export const isAscii = (bytes) => new Uint8Array(bytes).every((byte) => byte < 0x80);

/** @param {Uint8Array | ArrayBuffer} bytes */
export function isUtf8(bytes) {
  const original = Buffer.from(new Uint8Array(bytes));
  return Buffer.from(original.toString()).equals(original);
}

/** @type {(bytes: Uint8Array, from: BufferEncoding, to: BufferEncoding) => Buffer} */
export const transcode = (bytes, from, to) => Buffer.from(Buffer.from(bytes).toString(from), to);

const [webBlob, webFile, webAtob, webBtoa] = [Blob, File, atob, btoa];
export { webBlob as Blob, webFile as File, webAtob as atob, webBtoa as btoa };

export default {
  Buffer, SlowBuffer, INSPECT_MAX_BYTES, kMaxLength, kStringMaxLength, constants, isAscii, isUtf8, transcode, Blob,
  File, atob, btoa,
};
