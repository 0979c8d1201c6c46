// `CompressionStream` and `DecompressionStream`.

import { Z_FINISH, Z_NO_FLUSH } from "unenv/node/internal/zlib/constants";

import "./streams.js";
import { ZlibCodec } from "../node/internal/zlib-codecs.js";
import { toBytes } from "./bytes.js";
import { defineClasses } from "./define.js";

/** @type {Record<string, import("../node/internal/zlib-codecs.js").Format>} */
const FORMATS = { gzip: "gzip", deflate: "zlib", "deflate-raw": "raw" };

/**
 * @param {boolean} compresses
 * @param {string} format
 */
function pipe(compresses, format) {
  if (!Object.hasOwn(FORMATS, format))
    throw new TypeError(`the format must be gzip, deflate or deflate-raw, not ${format}`);
  const codec = new ZlibCodec(compresses, FORMATS[format], {});
  /** @type {(bytes: Uint8Array, flush: number, controller: TransformStreamDefaultController) => void} */
  const push = (bytes, flush, controller) => {
    try {
      for (const chunk of codec.convert(bytes, flush)) controller.enqueue(new Uint8Array(chunk.buffer));
    } catch (/** @type {any} */ error) {
      throw new TypeError(error.message, { cause: error });
    }
  };
  /** @type {Transformer & { cancel: () => void }} */
  const transformer = {
    transform: (chunk, controller) => push(toBytes(chunk), Z_NO_FLUSH, controller),
    flush: (controller) => push(new Uint8Array(), Z_FINISH, controller),
    cancel: () => codec.close(),
  };
  const { readable, writable } = new TransformStream(transformer);
  return { readable, writable };
}

class CompressionStream {
  /** @param {string} format */
  constructor(format) {
    Object.assign(this, pipe(true, format));
  }
}

class DecompressionStream {
  /** @param {string} format */
  constructor(format) {
    Object.assign(this, pipe(false, format));
  }
}

defineClasses({ CompressionStream, DecompressionStream });
