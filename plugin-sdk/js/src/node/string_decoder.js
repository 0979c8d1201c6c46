// npm's `string_decoder`, which knows neither base64url nor plain Uint8Arrays.

import npm from "string_decoder/lib/string_decoder.js";

import { Buffer } from "./internal/buffer-class.js";

/**
 * A function and not a class, since iconv-lite calls it on an object of its own.
 * @this {any}
 * @param {string} [encoding]
 */
function Decoder(encoding) {
  const isUrlSafe = encoding?.toLowerCase() === "base64url";
  npm.StringDecoder.call(this, isUrlSafe ? "base64" : encoding);
  const { write, end } = this;
  /** @param {string} text */
  const finish = (text) => (isUrlSafe ? text.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "") : text);
  /** @param {string | ArrayBufferView} chunk */
  this.write = (chunk) => {
    if (typeof chunk === "string") return chunk;
    return finish(
      write.call(this, Buffer.isBuffer(chunk) ? chunk : Buffer.from(chunk.buffer, chunk.byteOffset, chunk.byteLength)),
    );
  };
  /** @param {string | ArrayBufferView} [chunk] */
  this.end = (chunk) => (chunk ? this.write(chunk) : "") + finish(end.call(this));
  if (isUrlSafe) this.encoding = "base64url";
}
Decoder.prototype = npm.StringDecoder.prototype;

export const StringDecoder = /** @type {typeof import("node:string_decoder").StringDecoder} */ (
  /** @type {unknown} */ (Decoder)
);
export default { StringDecoder };
