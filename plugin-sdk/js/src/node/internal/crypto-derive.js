// Keys from passwords and from other keys.

import { pbkdf2 } from "@noble/hashes/pbkdf2.js";
import { scrypt } from "@noble/hashes/scrypt.js";

import { Buffer } from "./buffer-class.js";
import { toBytes } from "./bytes.js";
import { hashNamed, Hmac } from "./crypto-hash.js";
import { checkInteger } from "./errors.js";
import { rawKey, subtle } from "./subtle.js";

const MAX = 2 ** 31 - 1;

/** @type {(password: unknown, salt: unknown, iterations: number, length: number, digest: string) => Buffer} */
export function pbkdf2Sync(password, salt, iterations, length, digest) {
  checkInteger("iterations", iterations, 1, MAX);
  if (checkInteger("keylen", length, 0, MAX) === 0) return Buffer.alloc(0);
  const { native, portable } = hashNamed(digest);
  if (!native) return toBytes(pbkdf2(portable, toBytes(password), toBytes(salt), { c: iterations, dkLen: length }));
  const algorithm = { name: "PBKDF2", hash: native, salt: toBytes(salt), iterations };
  return toBytes(subtle.deriveBits(algorithm, rawKey(toBytes(password), "PBKDF2", "deriveBits"), length * 8));
}

/** @type {(password: unknown, salt: unknown, length: number, options?: Record<string, number>) => Buffer} */
export function scryptSync(password, salt, length, options = {}) {
  const { cost = 16384, blockSize = 8, parallelization = 1, N = cost, r = blockSize, p = parallelization } = options;
  return toBytes(scrypt(toBytes(password), toBytes(salt), { N, r, p, dkLen: length }));
}

/** @type {(digest: string, key: any, salt: unknown, info: unknown, length: number) => ArrayBuffer} RFC 5869. */
export function hkdfSync(digest, key, salt, info, length) {
  const extracted = new Hmac(digest, salt).update(key?.export?.() ?? key).digest();
  const output = new Uint8Array(checkInteger("length", length, 0, 255 * extracted.length));
  for (let count = 1, at = 0, block = new Uint8Array(); at < length; count++, at += block.length) {
    block = new Hmac(digest, extracted).update(block).update(info).update(Uint8Array.of(count)).digest();
    output.set(block.subarray(0, length - at), at);
  }
  return output.buffer;
}
