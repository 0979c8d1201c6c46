import * as node from "thallo:plugin/codecs@1.1.0";
import { codes } from "unenv/node/internal/zlib/codes";
import * as numbers from "unenv/node/internal/zlib/constants";

import { BrotliDecoder } from "./internal/brotli.js";
import { Buffer } from "./internal/buffer-class.js";
import { toBytes } from "./internal/bytes.js";
import { withCallback } from "./internal/callbacks.js";
import { coded, unavailable } from "./internal/errors.js";
import { STEP_BYTES, ZlibCodec } from "./internal/zlib-codecs.js";
import { Transform } from "./stream.js";

export const constants = { ...numbers };
const { Z_NO_FLUSH, Z_FULL_FLUSH, Z_FINISH } = constants;

/** @typedef {(options: any) => import("./internal/zlib-codecs.js").Codec} MakeCodec */

/** @type {WeakMap<object, number>} The empty chunks that `flush` writes, each with its kind of flush. */
const flushes = new WeakMap();

/**
 * The methods of every compression stream. Old libraries extend a stream by calling its constructor as a function,
 * which a class does not allow. So `forms` makes the constructors, and the fields cannot be private.
 * `_handle`, `_processChunk` and the fields about output are Node's own names, which pngjs and tar use.
 */
class CodecStream extends Transform {
  /** @type {any} */
  _handle;
  /** @type {any} */
  _options;
  /** @type {any} */
  _makeCodec;
  /** @type {(() => void) | undefined} Goes on with a chunk whose output did not fit. */
  _resume;

  get bytesWritten() {
    return this._handle.consumed;
  }

  /** @type {(output: Iterator<Buffer>, done: (error?: any) => void) => void} A small input may make a huge output, so this waits for the reader. */
  _pump(output, done) {
    while (!this.destroyed) {
      let step;
      try {
        step = output.next();
      } catch (error) {
        return done(error);
      }
      if (step.done) return done();
      if (!this.push(step.value)) return void (this._resume = () => this._pump(output, done));
    }
  }

  /** @param {number} size */
  _read(size) {
    const resume = this._resume;
    this._resume = undefined;
    resume?.();
    // If that ended the chunk, the stream is now waiting to be told to take the next one.
    if (!this._resume) super._read(size);
  }

  /** @type {(chunk: Buffer, encoding: string, done: (error?: any) => void) => void} */
  _transform(chunk, _encoding, done) {
    const output = this._handle.convert(chunk, flushes.get(chunk) ?? this._options.flush ?? Z_NO_FLUSH, false);
    // As in Node, the work is done in a later turn. Libraries count on that when they write from a `data` listener.
    setImmediate(() => this._pump(output, done));
  }

  /** @param {(error?: any) => void} done */
  _flush(done) {
    this._pump(this._handle.convert(new Uint8Array(), this._options.finishFlush ?? Z_FINISH, true), done);
  }

  /** @type {(error: Error | null, done: (error: Error | null) => void) => void} */
  _destroy(error, done) {
    this._handle?.close();
    done(error);
  }

  /** @type {(chunk: Uint8Array, flush: number) => Buffer} */
  _processChunk(chunk, flush) {
    return Buffer.concat([...this._handle.convert(chunk, flush, flush === Z_FINISH)]);
  }

  /** @type {(kind?: any, done?: () => void) => void} */
  flush(kind, done) {
    const [marker, callback] = [Buffer.alloc(0), typeof kind === "function" ? kind : done];
    flushes.set(marker, typeof kind === "number" ? kind : Z_FULL_FLUSH);
    if (!this.writableEnded) this.write(marker, callback);
    else if (callback) setImmediate(callback);
  }

  /** @type {(level: number, strategy: number, done: () => void) => void} A stream keeps its first level, which changes only the size of its output. */
  params(_level, _strategy, done) {
    this.flush(constants.Z_SYNC_FLUSH, done);
  }

  reset() {
    this._handle.close();
    this._handle = this._makeCodec(this._options);
  }

  /** @param {() => void} [done] */
  close(done) {
    if (done) setImmediate(done);
    this.destroy();
  }
}

/**
 * @param {import("./internal/zlib-codecs.js").Codec} codec
 * @param {unknown} input
 * @param {any} options
 */
function convertWhole(codec, input, { finishFlush = Z_FINISH, maxOutputLength, info }) {
  const chunks = [];
  let size = 0;
  try {
    for (const chunk of codec.convert(toBytes(input, undefined, "buffer"), finishFlush, true)) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > maxOutputLength)
        throw coded("ERR_BUFFER_TOO_LARGE", `Cannot create a Buffer larger than ${maxOutputLength} bytes`, RangeError);
    }
  } finally {
    codec.close();
  }
  const buffer = Buffer.concat(chunks);
  return info ? { buffer, engine: { bytesWritten: codec.consumed } } : buffer;
}

/**
 * The four forms of one conversion: a constructor, its `create` function, one with a callback, and one that returns.
 * @param {MakeCodec} makeCodec
 * @returns {any[]}
 */
function forms(makeCodec) {
  /** @type {any} */
  const Stream = /** @this {any} */ function (/** @type {any} */ given) {
    if (!(this instanceof CodecStream)) return new Stream(given);
    const options = given ?? {};
    Reflect.apply(Transform, this, [{ highWaterMark: options.highWaterMark }]);
    const _chunkSize = options.chunkSize ?? constants.Z_DEFAULT_CHUNK;
    Object.assign(this, { _handle: makeCodec(options), _options: options, _makeCodec: makeCodec, _chunkSize });
    Object.assign(this, { _outBuffer: Buffer.alloc(_chunkSize), _outOffset: 0, _finishFlushFlag: Z_FINISH });
    return this;
  };
  Object.setPrototypeOf(Stream.prototype, CodecStream.prototype);
  /** @type {(input: unknown, options?: any) => any} */
  const convert = (input, options) => convertWhole(makeCodec(options ?? {}), input, options ?? {});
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

/** @type {(data: unknown, previous?: number) => number} */
export function crc32(data, previous = 0) {
  const bytes = toBytes(data);
  for (let at = 0; at < bytes.length; at += STEP_BYTES) previous = node.crc32(bytes.subarray(at, at + STEP_BYTES), previous);
  return previous >>> 0;
}

export default {
  ...constants, constants, codes, crc32, Deflate, createDeflate, deflate, deflateSync, Inflate, createInflate, inflate,
  inflateSync, DeflateRaw, createDeflateRaw, deflateRaw, deflateRawSync, InflateRaw, createInflateRaw, inflateRaw,
  inflateRawSync, Gzip, createGzip, gzip, gzipSync, Gunzip, createGunzip, gunzip, gunzipSync, Unzip, createUnzip, unzip,
  unzipSync, BrotliDecompress, createBrotliDecompress, brotliDecompress, brotliDecompressSync, BrotliCompress,
  createBrotliCompress, brotliCompress, brotliCompressSync,
};
