// `CompressionStream` and `DecompressionStream`.

import "./streams.js";
import { Deflate, Inflate } from "pako";
import { toBytes } from "./bytes.js";
import { defineClasses } from "./define.js";

/** @type {Record<string, number>} zlib tells the formats apart by the size of the window. */
const WINDOW_BITS = { gzip: 31, deflate: 15, "deflate-raw": -15 };

/**
 * @param {typeof Deflate | typeof Inflate} Codec
 * @param {string} format
 */
function pipe(Codec, format) {
  if (!Object.hasOwn(WINDOW_BITS, format))
    throw new TypeError(`the format must be gzip, deflate or deflate-raw, not ${format}`);
  /** @type {any} Its types leave out `ended`. */
  const codec = new Codec({ windowBits: WINDOW_BITS[format], raw: format === "deflate-raw" });
  /** @type {(bytes: Uint8Array, isLast: boolean) => void} */
  const push = (bytes, isLast) => {
    if (!codec.ended) codec.push(bytes, isLast);
    if (codec.err || (isLast && !codec.ended)) throw new TypeError(codec.msg || "the compressed data ends too soon");
  };
  const { readable, writable } = new TransformStream({
    start: (controller) => void (codec.onData = (/** @type {Uint8Array} */ chunk) => controller.enqueue(chunk)),
    transform: (chunk) => push(toBytes(chunk), false),
    flush: () => push(new Uint8Array(), true),
  });
  return { readable, writable };
}

class CompressionStream {
  /** @param {string} format */
  constructor(format) {
    Object.assign(this, pipe(Deflate, format));
  }
}

class DecompressionStream {
  /** @param {string} format */
  constructor(format) {
    Object.assign(this, pipe(Inflate, format));
  }
}

defineClasses({ CompressionStream, DecompressionStream });
