// What `createCipheriv` and `createDecipheriv` give.

import { Buffer } from "./buffer-class.js";
import { Transform } from "../stream.js";
import { StringDecoder } from "../string_decoder.js";
import { toBytes } from "./bytes.js";
import { report } from "./callbacks.js";
import { BlockMode, CounterMode, GaloisMode } from "./crypto-aes.js";
import { secretBytes } from "./crypto-keys.js";
import { coded } from "./errors.js";

export const getCiphers = () =>
  [128, 192, 256].flatMap((bits) => ["cbc", "ctr", "ecb", "gcm"].map((mode) => `aes-${bits}-${mode}`));

/** @type {(name: string, key: Buffer, iv: Buffer, encrypts: boolean, tagSize?: number) => any} */
function modeOf(name, key, iv, encrypts, tagSize) {
  const [, bits, mode = "cbc"] = /^aes-?(128|192|256)(?:-(cbc|ctr|ecb|gcm))?$/.exec(name.toLowerCase()) ?? [];
  if (!bits)
    throw coded("ERR_CRYPTO_UNKNOWN_CIPHER", `Unknown cipher ${name}. A plugin has AES in CBC, CTR, ECB and GCM`);
  if (key.length * 8 !== Number(bits)) throw coded("ERR_CRYPTO_INVALID_KEYLEN", "Invalid key length", RangeError);
  if (mode === "gcm" ? iv.length === 0 : iv.length !== (mode === "ecb" ? 0 : 16)) {
    throw coded("ERR_CRYPTO_INVALID_IV", "Invalid initialization vector", TypeError);
  }
  if (mode === "gcm") return new GaloisMode(key, iv, encrypts, tagSize);
  return mode === "ctr" ? new CounterMode(key, iv) : new BlockMode(key, iv, encrypts);
}

/** @param {string} operation */
const invalidState = (operation) => coded("ERR_CRYPTO_INVALID_STATE", `Invalid state for operation ${operation}`);

class Stage extends Transform {
  #mode;
  #tagSize;
  #isFinished = false;
  /** @type {import("node:string_decoder").StringDecoder | undefined} */
  #decoder;

  /**
   * @param {string} name
   * @param {unknown} key
   * @param {unknown} iv
   * @param {{ authTagLength?: number }} [options]
   */
  constructor(name, key, iv, options) {
    super();
    this.#tagSize = options?.authTagLength;
    this.#mode = modeOf(
      name,
      Buffer.from(secretBytes(key)),
      Buffer.from(toBytes(iv ?? "")),
      this instanceof Cipheriv,
      this.#tagSize,
    );
  }

  /** @type {(bytes: Buffer, encoding?: any) => any} A character may be split between two chunks. */
  #output(bytes, encoding) {
    if (!encoding || encoding === "buffer") return bytes;
    this.#decoder ??= new StringDecoder(encoding);
    return this.#isFinished ? this.#decoder.end(bytes) : this.#decoder.write(bytes);
  }

  /** @type {(data: unknown, inputEncoding?: string, outputEncoding?: string) => any} */
  update(data, inputEncoding, outputEncoding) {
    if (this.#isFinished) throw invalidState("update");
    return this.#output(this.#mode.update(toBytes(data, inputEncoding)), outputEncoding);
  }

  /** @param {string} [encoding] */
  final(encoding) {
    if (this.#isFinished) throw invalidState("final");
    this.#isFinished = true;
    return this.#output(this.#mode.finish(), encoding);
  }

  setAutoPadding(pads = true) {
    this.#mode.pads = pads;
    return this;
  }

  /** @param {unknown} data */
  setAAD(data) {
    if (!this.#mode.associated) throw invalidState("setAAD");
    this.#mode.associated.push(Buffer.from(toBytes(data)));
    return this;
  }

  getAuthTag() {
    if (!this.#isFinished || !this.#mode.tag) throw invalidState("getAuthTag");
    return this.#mode.tag;
  }

  /** @type {(tag: unknown, encoding?: string) => this} */
  setAuthTag(tag, encoding) {
    const bytes = Buffer.from(toBytes(tag, encoding));
    if (!(this.#tagSize ? [this.#tagSize] : [4, 8, 12, 13, 14, 15, 16]).includes(bytes.length)) {
      throw coded("ERR_CRYPTO_INVALID_AUTH_TAG", `Invalid authentication tag length: ${bytes.length}`, TypeError);
    }
    this.#mode.tag = bytes;
    return this;
  }

  /** @type {(chunk: unknown, encoding: string, done: () => void) => void} */
  _transform(chunk, encoding, done) {
    report(() => this.push(this.update(chunk, encoding)), done);
  }

  /** @param {() => void} done */
  _flush(done) {
    report(() => this.push(this.final()), done);
  }
}

export class Cipheriv extends Stage {}
export class Decipheriv extends Stage {}
