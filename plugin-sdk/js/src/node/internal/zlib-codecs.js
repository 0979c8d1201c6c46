// Compression a chunk at a time. The node does the work of deflate, which is far too slow in an interpreter.

import * as node from "thallo:plugin/codecs@1.1.0";
import { codes } from "unenv/node/internal/zlib/codes";
import { Z_FINISH, Z_NO_FLUSH } from "unenv/node/internal/zlib/constants";

import { toHostError } from "../../link.js";
import { Buffer } from "./buffer-class.js";
import { toBytes } from "./bytes.js";
import { checkInteger, coded } from "./errors.js";

const GZIP_MAGIC = 0x1f;
/** The most that the node reads or writes in one call. */
export const STEP_BYTES = 64 << 10;
/** @type {node.Flush[]} By zlib's number for each kind of flush. */
const FLUSHES = ["none", "sync", "sync", "full", "finish", "sync"];

/** @typedef {node.Format | "any"} Format "any" reads both gzip and zlib. */

/**
 * @typedef {object} Codec
 * @property {(input: Uint8Array, flush: number, isLast: boolean) => Generator<Buffer>} convert Does its work as its output is taken.
 * @property {() => void} close
 * @property {number} consumed
 */

/** @type {(code: string, message: string) => Error} */
const zlibError = (code, message) => Object.assign(coded(code, message), { errno: Reflect.get(codes, code) });

export class ZlibCodec {
  consumed = 0;
  /** @type {number | undefined} The node's name for the stream. It is opened at the first step. */
  #id;
  #hasEnded = false;
  #format;
  #options;
  #chunkSize;

  /**
   * @param {boolean} compresses
   * @param {Format} format
   * @param {any} options
   */
  constructor(compresses, format, { level = -1, windowBits, dictionary, chunkSize = STEP_BYTES }) {
    this.#format = format;
    this.#chunkSize = checkInteger("options.chunkSize", chunkSize, 64, Infinity);
    checkInteger("options.level", level, -1, 9);
    this.#options = {
      level: compresses ? (level === -1 ? 6 : level) : undefined,
      windowBits: Math.max(checkInteger("options.windowBits", windowBits || 15, 8, 15), 9),
      dictionary: dictionary ? toBytes(dictionary).subarray(-STEP_BYTES) : new Uint8Array(),
    };
  }

  /** @type {(input: Uint8Array, flush: number) => Generator<Buffer>} */
  *convert(input, flush) {
    const limit = Math.min(this.#chunkSize, STEP_BYTES);
    for (let hasMore = input.length > 0 || flush !== Z_NO_FLUSH; hasMore;) {
      if (this.#hasEnded && !this.#startsNextMember(input)) return;
      const { consumed, output } = this.#step(input, flush, limit);
      input = input.subarray(consumed);
      hasMore = output.length === limit || (input.length > 0 && consumed + output.length > 0);
      if (output.length > 0) yield Buffer.from(output.buffer);
    }
    if (flush === Z_FINISH && !this.#hasEnded) throw zlibError("Z_BUF_ERROR", "unexpected end of file");
  }

  /**
   * The method of Node's native handle, which pngjs calls itself. It converts until `output` has no room.
   * @type {(flush: number, input: Uint8Array, inputAt: number, inputLength: number, output: Uint8Array, outputAt: number, room: number) => number[]}
   * @returns How much is left of the input, and of the room.
   */
  writeSync(flush, input, inputAt, inputLength, output, outputAt, room) {
    let rest = input.subarray(inputAt, inputAt + inputLength);
    for (let hasMoved = true; hasMoved && room > 0 && !this.#hasEnded;) {
      const step = this.#step(rest, flush, Math.min(room, STEP_BYTES));
      output.set(step.output, outputAt);
      [rest, outputAt, room] = [rest.subarray(step.consumed), outputAt + step.output.length, room - step.output.length];
      hasMoved = step.consumed + step.output.length > 0;
    }
    return [rest.length, room];
  }

  close() {
    if (this.#id !== undefined && !this.#hasEnded) node.close(this.#id);
  }

  /** @type {(input: Uint8Array, flush: number, limit: number) => node.Converted} */
  #step(input, flush, limit) {
    if (this.#format === "any" && input.length === 0) return { consumed: 0, output: input, hasEnded: false };
    if (this.#format === "any") this.#format = input[0] === GZIP_MAGIC ? "gzip" : "zlib";
    try {
      this.#id ??= node.open({ ...this.#options, format: this.#format });
      const kind = input.length > STEP_BYTES ? "none" : FLUSHES[flush];
      const step = node.convert(this.#id, input.subarray(0, STEP_BYTES), kind, limit);
      this.consumed += step.consumed;
      this.#hasEnded = step.hasEnded;
      return step;
    } catch (/** @type {any} */ error) {
      throw error.payload?.tag === "failed" ? zlibError("Z_DATA_ERROR", error.message) : toHostError(error);
    }
  }

  /**
   * A gzip file may be several files in a row, and may be padded with zeros. Other formats ignore what follows their end.
   * @param {Uint8Array} input
   */
  #startsNextMember(input) {
    if (input.length === 0) return false;
    if (this.#options.level !== undefined) throw zlibError("Z_STREAM_ERROR", "the compressed data is finished already");
    if (this.#format !== "gzip" || input[0] === 0) return false;
    [this.#id, this.#hasEnded] = [undefined, false];
    return true;
  }
}
