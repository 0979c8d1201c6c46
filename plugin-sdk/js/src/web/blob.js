// `Blob` and `File`, held in memory.

import { decoder, encoder } from "../codec.js";
import { isBytes, joinBytes, toBytes } from "./bytes.js";
import { defineClasses } from "./define.js";

/** @type {(blob: Blob) => Uint8Array} The blob's own bytes, which must not be changed. */
export let contentOf;

export class Blob {
  #bytes;
  #type;

  static {
    contentOf = (blob) => blob.#bytes;
  }

  /**
   * @param {Iterable<unknown>} [parts]
   * @param {{ type?: string }} [options]
   */
  constructor(parts = [], options = {}) {
    const toPart = (/** @type {unknown} */ part) => (isBytes(part) ? toBytes(part) : encoder.encode(String(part)));
    this.#bytes = joinBytes(Array.from(parts, (part) => (part instanceof Blob ? part.#bytes : toPart(part))));
    this.#type = String(options?.type ?? "").toLowerCase();
  }

  get size() {
    return this.#bytes.length;
  }

  get type() {
    return this.#type;
  }

  /**
   * @param {number} [start]
   * @param {number} [end]
   * @param {string} [type]
   */
  slice(start, end, type) {
    return new Blob([this.#bytes.subarray(start, end)], { type });
  }

  async bytes() {
    return this.#bytes.slice();
  }

  async arrayBuffer() {
    return this.#bytes.slice().buffer;
  }

  async text() {
    return decoder.decode(this.#bytes);
  }

  stream() {
    return new ReadableStream({
      type: "bytes",
      start: (controller) => {
        if (this.size > 0) controller.enqueue(this.#bytes.slice());
        controller.close();
      },
    });
  }
}

export class File extends Blob {
  /**
   * @param {Iterable<unknown>} parts
   * @param {string} name
   * @param {{ type?: string, lastModified?: number }} [options]
   */
  constructor(parts, name, options) {
    super(parts, options);
    this.name = String(name);
    this.lastModified = Number(options?.lastModified ?? Date.now());
  }
}

defineClasses({ Blob, File });
