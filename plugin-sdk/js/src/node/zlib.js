import { codes } from "unenv/node/internal/zlib/codes";
import * as numbers from "unenv/node/internal/zlib/constants";

import { Buffer } from "./internal/buffer-class.js";
import { toBytes } from "./internal/bytes.js";
import { withCallback } from "./internal/callbacks.js";
import { coded, unavailable } from "./internal/errors.js";
import { BrotliDecoder, ZlibCodec } from "./internal/zlib-codecs.js";
import { Transform } from "./stream.js";

export const constants = { ...numbers };
const { Z_NO_FLUSH, Z_FULL_FLUSH, Z_FINISH } = constants;

/** @typedef {(options: any) => import("./internal/zlib-codecs.js").Codec} MakeCodec */

/** @type {WeakMap<object, number>} The empty chunks that `flush` writes, each with its kind of flush. */
const flushes = new WeakMap();

class CodecStream extends Transform {
  #makeCodec;
  #codec;
  #options;
  /** @type {(() => void) | undefined} Goes on with a chunk whose output did not fit. */
  #resume;

  /**
   * @param {MakeCodec} makeCodec
   * @param {any} options
   */
  constructor(makeCodec, options) {
    super({ highWaterMark: options.highWaterMark });
    this.#makeCodec = makeCodec;
    this.#options = options;
    this.#codec = makeCodec(options);
  }

  get bytesWritten() {
    return this.#codec.consumed;
  }

  /** @type {(output: Iterator<Buffer>, done: (error?: any) => void) => void} A small input may make a huge output, so this waits for the reader. */
  #pump(output, done) {
    while (!this.destroyed) {
      let step;
      try {
        step = output.next();
      } catch (error) {
        return done(error);
      }
      if (step.done) return done();
      if (!this.push(step.value)) return void (this.#resume = () => this.#pump(output, done));
    }
  }

  /** @param {number} size */
  _read(size) {
    const resume = this.#resume;
    this.#resume = undefined;
    if (resume) resume();
    else super._read(size);
  }

  /** @type {(chunk: Buffer, encoding: string, done: (error?: any) => void) => void} */
  _transform(chunk, _encoding, done) {
    const output = this.#codec.convert(chunk, flushes.get(chunk) ?? this.#options.flush ?? Z_NO_FLUSH, false);
    // As in Node, the work is done in a later turn. Libraries count on that when they write from a `data` listener.
    setImmediate(() => this.#pump(output, done));
  }

  /** @param {(error?: any) => void} done */
  _flush(done) {
    this.#pump(this.#codec.convert(new Uint8Array(), this.#options.finishFlush ?? Z_FINISH, true), done);
  }

  /** @type {(kind?: any, done?: () => void) => void} */
  flush(kind, done) {
    const [marker, callback] = [Buffer.alloc(0), typeof kind === "function" ? kind : done];
    flushes.set(marker, typeof kind === "number" ? kind : Z_FULL_FLUSH);
    if (!this.writableEnded) this.write(marker, callback);
    else if (callback) setImmediate(callback);
  }

  reset() {
    this.#codec = this.#makeCodec(this.#options);
  }

  /** @param {() => void} [done] */
  close(done) {
    if (done) setImmediate(done);
    this.destroy();
  }
}

/**
 * The four forms of one conversion: a class, its `create` function, one with a callback, and one that returns.
 * @param {MakeCodec} makeCodec
 * @returns {any[]}
 */
function forms(makeCodec) {
  class Stream extends CodecStream {
    /** @param {object} [options] */
    constructor(options) {
      super(makeCodec, options ?? {});
    }
  }
  /** @type {(input: unknown, options?: any) => Buffer} */
  const convert = (input, options = {}) => {
    const chunks = [];
    let size = 0;
    for (const chunk of makeCodec(options).convert(
      toBytes(input, undefined, "buffer"),
      options.finishFlush ?? Z_FINISH,
      true,
    )) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > options.maxOutputLength) {
        throw coded(
          "ERR_BUFFER_TOO_LARGE",
          `Cannot create a Buffer larger than ${options.maxOutputLength} bytes`,
          RangeError,
        );
      }
    }
    return Buffer.concat(chunks);
  };
  return [Stream, (/** @type {object} */ options) => new Stream(options), withCallback(convert), convert];
}

export const [Deflate, createDeflate, deflate, deflateSync] = forms((options) => new ZlibCodec(true, "zlib", options));
export const [Inflate, createInflate, inflate, inflateSync] = forms((options) => new ZlibCodec(false, "zlib", options));
export const [DeflateRaw, createDeflateRaw, deflateRaw, deflateRawSync] = forms(
  (options) => new ZlibCodec(true, "raw", options),
);
export const [InflateRaw, createInflateRaw, inflateRaw, inflateRawSync] = forms(
  (options) => new ZlibCodec(false, "raw", options),
);
export const [Gzip, createGzip, gzip, gzipSync] = forms((options) => new ZlibCodec(true, "gzip", options));
export const [Gunzip, createGunzip, gunzip, gunzipSync] = forms((options) => new ZlibCodec(false, "gzip", options));
export const [Unzip, createUnzip, unzip, unzipSync] = forms((options) => new ZlibCodec(false, "any", options));
export const [BrotliDecompress, createBrotliDecompress, brotliDecompress, brotliDecompressSync] = forms(
  () => new BrotliDecoder(),
);
export const { BrotliCompress, createBrotliCompress, brotliCompress, brotliCompressSync } = unavailable(
  "zlib",
  "use gzip",
);
export { codes };

/** @type {Int32Array | undefined} */
let crcTable;

/** @type {(data: unknown, previous?: number) => number} pako keeps its own to itself. */
export function crc32(data, previous = 0) {
  crcTable ??= new Int32Array(256).map((_, value) => {
    for (let bit = 0; bit < 8; bit++) value = value & 1 ? 0xedb88320 ^ (value >>> 1) : value >>> 1;
    return value;
  });
  const [table, bytes] = [crcTable, toBytes(data)];
  let crc = ~previous;
  for (let at = 0, end = bytes.length; at < end; at++) crc = table[(crc ^ bytes[at]) & 0xff] ^ (crc >>> 8);
  return ~crc >>> 0;
}

export default {
  ...constants, constants, codes, crc32, Deflate, createDeflate, deflate, deflateSync, Inflate, createInflate, inflate,
  inflateSync, DeflateRaw, createDeflateRaw, deflateRaw, deflateRawSync, InflateRaw, createInflateRaw, inflateRaw,
  inflateRawSync, Gzip, createGzip, gzip, gzipSync, Gunzip, createGunzip, gunzip, gunzipSync, Unzip, createUnzip, unzip,
  unzipSync, BrotliDecompress, createBrotliDecompress, brotliDecompress, brotliDecompressSync, BrotliCompress,
  createBrotliCompress, brotliCompress, brotliCompressSync,
};
