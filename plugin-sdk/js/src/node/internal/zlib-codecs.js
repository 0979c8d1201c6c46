// Compression a chunk at a time. pako is a port of zlib itself.

import * as pako from "pako";
import { codes } from "unenv/node/internal/zlib/codes";

import { Buffer } from "./buffer-class.js";
import { toBytes } from "./bytes.js";
import { checkInteger, coded } from "./errors.js";

const [DEFLATED, GZIP_MAGIC] = [8, 0x1f];

/** @typedef {"zlib" | "raw" | "gzip" | "any"} Format */

/**
 * @typedef {object} Codec
 * @property {(input: Uint8Array, flush: number, isLast: boolean) => Generator<Buffer>} convert Does its work as its output is taken.
 * @property {number} consumed
 */

export class ZlibCodec {
  consumed = 0;
  #isEnded = false;
  /** @type {any} */
  #stream = new pako.ZStream();
  #compresses;
  #isGzip;
  #dictionary;
  #chunkSize;

  /**
   * @param {boolean} compresses
   * @param {Format} format
   * @param {any} options
   */
  constructor(
    compresses,
    format,
    { level = -1, windowBits, memLevel = 8, strategy = 0, dictionary, chunkSize = 16384 },
  ) {
    this.#compresses = compresses;
    this.#isGzip = format === "gzip" || format === "any";
    this.#dictionary = dictionary && toBytes(dictionary);
    this.#chunkSize = checkInteger("options.chunkSize", chunkSize, 64, Infinity);
    // zlib learns the format from how the window's size is written.
    const bits = Math.max(checkInteger("options.windowBits", windowBits || 15, 8, 15), 9);
    const window = { zlib: bits, raw: -bits, gzip: bits + 16, any: bits + 32 }[format];
    if (compresses) {
      this.#check(
        pako.zlibDeflateInit2(
          this.#stream,
          checkInteger("options.level", level, -1, 9),
          DEFLATED,
          window,
          memLevel,
          strategy,
        ),
      );
      if (dictionary) pako.zlibDeflateSetDictionary(this.#stream, this.#dictionary);
    } else {
      this.#check(pako.zlibInflateInit2(this.#stream, window));
      if (dictionary && format === "raw") pako.zlibInflateSetDictionary(this.#stream, this.#dictionary);
    }
  }

  /** @type {(status: number, message?: string) => void} */
  #check(status, message = this.#stream.msg) {
    const code = Reflect.get(codes, status);
    if (status !== pako.Z_OK) throw Object.assign(coded(code, message || code), { errno: status });
  }

  /** @type {(input: Uint8Array, flush: any) => Generator<Buffer>} */
  *convert(input, flush) {
    const stream = Object.assign(this.#stream, {
      input: new Uint8Array(input.buffer, input.byteOffset, input.length),
      next_in: 0,
      avail_in: input.length,
    });
    for (let isFull = true; isFull || stream.avail_in > 0;) {
      if (this.#isEnded && !this.#startNextMember()) return;
      Object.assign(stream, { output: new Uint8Array(this.#chunkSize), next_out: 0, avail_out: this.#chunkSize });
      const before = stream.avail_in;
      const status = this.#compresses ? pako.zlibDeflate(stream, flush) : pako.zlibInflate(stream, pako.Z_NO_FLUSH);
      this.consumed += before - stream.avail_in;
      this.#isEnded = status === pako.Z_STREAM_END;
      isFull = stream.avail_out === 0;
      if (status === pako.Z_NEED_DICT) {
        this.#check(
          this.#dictionary ? pako.zlibInflateSetDictionary(stream, this.#dictionary) : status,
          "Missing dictionary",
        );
      } else if (!this.#isEnded && status !== pako.Z_BUF_ERROR) {
        this.#check(status);
      }
      if (stream.next_out > 0) yield Buffer.from(stream.output.buffer, 0, stream.next_out);
    }
    if (flush === pako.Z_FINISH && !this.#isEnded) this.#check(pako.Z_BUF_ERROR, "unexpected end of file");
  }

  /** A gzip file may be several files in a row. Anything else after the end is ignored. */
  #startNextMember() {
    const { input, next_in: at } = this.#stream;
    if (this.#compresses || !this.#isGzip || input[at] !== GZIP_MAGIC) return false;
    return pako.zlibInflateReset(this.#stream) === pako.Z_OK;
  }
}

/** Its library takes only whole input. */
export class BrotliDecoder {
  consumed = 0;
  /** @type {Uint8Array[]} */
  #input = [];

  /** @type {(input: Uint8Array, flush: number, isLast?: boolean) => Generator<Buffer>} */
  *convert(input, _flush, isLast) {
    this.#input.push(input);
    this.consumed += input.length;
    if (!isLast || this.consumed === 0) return;
    // Loaded here, since it first unpacks its dictionary, which takes long.
    const { decompress } = require("brotli/decompress");
    yield toBytes(decompress(Buffer.concat(this.#input)));
  }
}
