// Hashes and HMAC. The engine has compiled code for SHA-1 and SHA-2, and the node for MD5. The others are @noble/hashes.

import { md5, ripemd160, sha1 } from "@noble/hashes/legacy.js";
import { sha224, sha256, sha384, sha512, sha512_256 } from "@noble/hashes/sha2.js";
import { sha3_224, sha3_256, sha3_384, sha3_512 } from "@noble/hashes/sha3.js";
import * as node from "thallo:plugin/codecs@1.1.0";

import { digestSync } from "../../web/crypto.js";
import { Buffer } from "./buffer-class.js";
import { Transform } from "../stream.js";
import { encoded, toBytes } from "./bytes.js";
import { secretBytes } from "./crypto-keys.js";
import { coded } from "./errors.js";

/** The compiled hashes take all their input at once. Past this much, the far slower one that streams takes over. */
const MAX_HELD = 32 * 1024 * 1024;

/**
 * @typedef {object} Algorithm
 * @property {any} portable
 * @property {(bytes: Uint8Array) => Uint8Array} [compiled]
 * @property {string} [native] Its name in `crypto.subtle`.
 */

/** @type {(portable: any, native: string) => Algorithm} */
const inEngine = (portable, native) => ({ portable, native, compiled: (bytes) => digestSync(native, bytes) });

/** @type {Record<string, Algorithm>} */
const ALGORITHMS = {
  // The node takes no more than this in one call.
  md5: { portable: md5, compiled: (bytes) => (bytes.length <= MAX_HELD ? node.md5(bytes) : md5(bytes)) },
  ripemd160: { portable: ripemd160 },
  sha1: inEngine(sha1, "SHA-1"),
  sha224: { portable: sha224 },
  sha256: inEngine(sha256, "SHA-256"),
  sha384: inEngine(sha384, "SHA-384"),
  sha512: inEngine(sha512, "SHA-512"),
  "sha512-256": { portable: sha512_256 },
  "sha3-224": { portable: sha3_224 },
  "sha3-256": { portable: sha3_256 },
  "sha3-384": { portable: sha3_384 },
  "sha3-512": { portable: sha3_512 },
};

export const getHashes = () => Object.keys(ALGORITHMS);

/** @param {unknown} name Such as `sha256`, `SHA-256` or `RSA-SHA256`. */
export function hashNamed(name) {
  const key = String(name)
    .toLowerCase()
    .replace(/^rsa-|withrsaencryption$/, "")
    .replace(/^sha-/, "sha");
  if (Object.hasOwn(ALGORITHMS, key)) return ALGORITHMS[key];
  throw coded(
    "ERR_CRYPTO_INVALID_DIGEST",
    `Invalid digest: ${name}. A plugin has ${getHashes().join(", ")}`,
    TypeError,
  );
}

/** @type {(algorithm: Algorithm, bytes: Uint8Array) => Buffer} */
const digestOf = ({ compiled, portable }, bytes) => toBytes((compiled ?? portable)(bytes));

/** A hash that is under way. */
class Digest {
  /** @type {Uint8Array[]} */
  held = [];
  size = 0;
  /** @type {any} */
  streaming;

  /** @param {Algorithm} algorithm */
  constructor(algorithm) {
    this.algorithm = algorithm;
  }

  /** @param {Uint8Array} bytes */
  update(bytes) {
    this.size += bytes.length;
    if (this.algorithm.compiled && this.size <= MAX_HELD) return void this.held.push(new Uint8Array(bytes));
    this.streaming ??= this.algorithm.portable.create();
    for (const part of [...this.held.splice(0), bytes]) this.streaming.update(part);
  }

  finish() {
    if (this.streaming) return toBytes(this.streaming.digest());
    return digestOf(this.algorithm, this.held.length === 1 ? this.held[0] : Buffer.concat(this.held));
  }

  copy() {
    return Object.assign(new Digest(this.algorithm), {
      held: [...this.held],
      size: this.size,
      streaming: this.streaming?.clone(),
    });
  }
}

export class Hash extends Transform {
  /** @type {Digest | undefined} */
  #digest;
  /** @type {Buffer | undefined} What a stream has ended with, which `digest` still gives. */
  #streamed;

  /**
   * @param {string | Digest} algorithm
   * @param {object} [options]
   */
  constructor(algorithm, options) {
    super(options);
    this.#digest = algorithm instanceof Digest ? algorithm : new Digest(hashNamed(algorithm));
  }

  get #open() {
    if (!this.#digest) throw coded("ERR_CRYPTO_HASH_FINALIZED", "Digest already called");
    return this.#digest;
  }

  /** @type {(data: unknown, encoding?: string) => this} */
  update(data, encoding) {
    this.#open.update(toBytes(data, encoding));
    return this;
  }

  /** @param {string} [encoding] */
  digest(encoding) {
    const bytes = this.#streamed ?? this._finish(this.#open.finish());
    this.#digest = this.#streamed = undefined;
    return encoded(bytes, encoding);
  }

  copy() {
    return new Hash(this.#open.copy());
  }

  /** @param {Buffer} digest */
  _finish(digest) {
    return digest;
  }

  /** @type {(chunk: unknown, encoding: string, done: () => void) => void} */
  _transform(chunk, encoding, done) {
    this.update(chunk, encoding);
    done();
  }

  /** @param {(error: null, digest: unknown) => void} done */
  _flush(done) {
    this.#streamed = this.digest();
    done(null, this.#streamed);
  }
}

/** RFC 2104. */
export class Hmac extends Hash {
  #algorithm;
  #outerKey;

  /**
   * @param {string} name
   * @param {unknown} secret
   * @param {any} [options]
   */
  constructor(name, secret, options) {
    super(name);
    this.#algorithm = hashNamed(name);
    const given = secretBytes(secret, options?.encoding);
    const key = new Uint8Array(this.#algorithm.portable.blockLen);
    key.set(given.length > key.length ? digestOf(this.#algorithm, given) : given);
    this.#outerKey = key.map((byte) => byte ^ 0x5c);
    this.update(key.map((byte) => byte ^ 0x36));
  }

  /** @param {Buffer} inner */
  _finish(inner) {
    return digestOf(this.#algorithm, Buffer.concat([this.#outerKey, inner]));
  }
}

/** @type {(name: string, data: unknown, encoding?: string) => any} */
export const hash = (name, data, encoding = "hex") => encoded(digestOf(hashNamed(name), toBytes(data)), encoding);
