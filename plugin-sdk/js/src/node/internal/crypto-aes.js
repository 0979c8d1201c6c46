// AES a chunk at a time, made from `crypto.subtle`, which takes only whole messages.

import { Buffer } from "./buffer-class.js";
import { toBytes } from "./bytes.js";
import { coded } from "./errors.js";
import { rawKey, subtle } from "./subtle.js";

const BLOCK = 16;
const NOTHING = Buffer.alloc(0);

/** @type {(method: string, key: Buffer, algorithm: { name: string, [more: string]: unknown }, data: Uint8Array) => Buffer} */
const run = (method, key, algorithm, data) =>
  toBytes(subtle[method](algorithm, rawKey(key, algorithm.name, method), data));

/** @type {(key: Buffer, iv: Uint8Array, blocks: Buffer) => Buffer} The web always pads, so this drops the last block. */
const encryptBlocks = (key, iv, blocks) => run("encrypt", key, { name: "AES-CBC", iv }, blocks).subarray(0, -BLOCK);

/** @type {(key: Buffer, iv: Uint8Array, blocks: Buffer) => Buffer} The web wants padding, so this adds a block of it. */
function decryptBlocks(key, iv, blocks) {
  const padding = run("encrypt", key, { name: "AES-CBC", iv: blocks.subarray(-BLOCK) }, NOTHING);
  return run("decrypt", key, { name: "AES-CBC", iv }, Buffer.concat([blocks, padding]));
}

/** CBC, and ECB, which has no IV. */
export class BlockMode {
  pads = true;
  /** @type {Buffer} */
  #held = NOTHING;
  #key;
  #iv;
  #encrypts;

  /**
   * @param {Buffer} key
   * @param {Buffer} iv
   * @param {boolean} encrypts
   */
  constructor(key, iv, encrypts) {
    this.#key = key;
    this.#iv = iv;
    this.#encrypts = encrypts;
  }

  /** @param {Buffer} blocks */
  #convert(blocks) {
    if (blocks.length === 0) return NOTHING;
    const convert = this.#encrypts ? encryptBlocks : decryptBlocks;
    if (this.#iv.length === 0) {
      const each = Array.from({ length: blocks.length / BLOCK }, (_, at) =>
        blocks.subarray(at * BLOCK, (at + 1) * BLOCK),
      );
      return Buffer.concat(each.map((block) => convert(this.#key, new Uint8Array(BLOCK), block)));
    }
    const output = convert(this.#key, this.#iv, blocks);
    this.#iv = Buffer.from((this.#encrypts ? output : blocks).subarray(-BLOCK));
    return output;
  }

  /** @param {Buffer} bytes */
  update(bytes) {
    const all = Buffer.concat([this.#held, bytes]);
    // The last block to decrypt may hold the padding.
    const kept = all.length % BLOCK || (this.pads && !this.#encrypts ? Math.min(BLOCK, all.length) : 0);
    this.#held = all.subarray(all.length - kept);
    return this.#convert(all.subarray(0, all.length - kept));
  }

  finish() {
    const missing = BLOCK - this.#held.length;
    if (this.pads && this.#encrypts) return this.#convert(Buffer.concat([this.#held, Buffer.alloc(missing, missing)]));
    if (missing !== (this.pads ? 0 : BLOCK))
      throw coded("ERR_OSSL_WRONG_FINAL_BLOCK_LENGTH", "wrong final block length");
    if (!this.pads) return NOTHING;
    const last = this.#convert(this.#held);
    const count = last[BLOCK - 1];
    if (count < 1 || count > BLOCK || last.subarray(-count).some((byte) => byte !== count))
      throw coded("ERR_OSSL_BAD_DECRYPT", "bad decrypt");
    return last.subarray(0, -count);
  }
}

export class CounterMode {
  #key;
  #first;
  #bits;
  #position = 0;

  /**
   * @param {Buffer} key
   * @param {Buffer} iv
   * @param {number} [bits] How many of the IV's last bits count up.
   */
  constructor(key, iv, bits = 128) {
    this.#key = key;
    this.#first = BigInt(`0x${iv.toString("hex")}`);
    this.#bits = bits;
  }

  /** @param {Buffer} bytes */
  update(bytes) {
    const mask = (1n << BigInt(this.#bits)) - 1n;
    const value = (this.#first & ~mask) | ((this.#first + BigInt(Math.floor(this.#position / BLOCK))) & mask);
    const algorithm = {
      name: "AES-CTR",
      counter: Buffer.from(value.toString(16).padStart(32, "0"), "hex"),
      length: this.#bits,
    };
    const skipped = this.#position % BLOCK;
    this.#position += bytes.length;
    return run("encrypt", this.#key, algorithm, Buffer.concat([new Uint8Array(skipped), bytes])).subarray(skipped);
  }

  finish() {
    return NOTHING;
  }
}

/** Chunks go through GCM's counter, and the whole message goes through GCM at the end, for its tag. */
export class GaloisMode {
  /** @type {Buffer | undefined} */
  tag;
  /** @type {Buffer[]} */
  associated = [];
  /** @type {Buffer[]} */
  #input = [];
  #counter;
  #seal;

  /**
   * @param {Buffer} key
   * @param {Buffer} iv
   * @param {boolean} encrypts
   * @param {number} [tagSize]
   */
  constructor(key, iv, encrypts, tagSize = BLOCK) {
    // Zeros encrypt to the encrypted counter, which shows where the counter starts for an IV of any length.
    const keystream = run("encrypt", key, { name: "AES-GCM", iv }, new Uint8Array(BLOCK)).subarray(0, BLOCK);
    this.#counter = new CounterMode(key, decryptBlocks(key, new Uint8Array(BLOCK), keystream), 32);
    this.#seal = () => {
      const algorithm = {
        name: "AES-GCM",
        iv,
        additionalData: Buffer.concat(this.associated),
        tagLength: (this.tag?.length ?? tagSize) * 8,
      };
      if (encrypts)
        return void (this.tag = run("encrypt", key, algorithm, Buffer.concat(this.#input)).subarray(-tagSize));
      try {
        run("decrypt", key, algorithm, Buffer.concat([...this.#input, /** @type {Buffer} */ (this.tag)]));
      } catch {
        throw new Error("Unsupported state or unable to authenticate data");
      }
    };
  }

  /** @param {Buffer} bytes */
  update(bytes) {
    this.#input.push(Buffer.from(bytes));
    return this.#counter.update(bytes);
  }

  finish() {
    this.#seal();
    return NOTHING;
  }
}
