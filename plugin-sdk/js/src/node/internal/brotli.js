// Reads Brotli, as a codec of node:zlib.

import { Buffer } from "./buffer-class.js";
import { toBytes } from "./bytes.js";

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

  close() {
    this.#input = [];
  }
}
