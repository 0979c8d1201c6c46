import * as numbers from "unenv/node/internal/crypto/constants";

import { toBytes } from "./internal/bytes.js";
import { withCallback } from "./internal/callbacks.js";
import { Cipheriv, Decipheriv, getCiphers } from "./internal/crypto-cipher.js";
import { hkdfSync, pbkdf2Sync, scryptSync } from "./internal/crypto-derive.js";
import { ECDH } from "./internal/crypto-ecdh.js";
import { getHashes, Hash, hash, Hmac } from "./internal/crypto-hash.js";
import {
  createPrivateKey,
  createPublicKey,
  createSecretKey,
  generateKeyPairSync,
  KeyObject,
} from "./internal/crypto-keys.js";
import { randomBytes, randomFill, randomFillSync, randomInt } from "./internal/crypto-random.js";
import { privateDecrypt, publicEncrypt, Sign, signSync, Verify, verifySync } from "./internal/crypto-sign.js";
import { coded, invalidType, unavailable } from "./internal/errors.js";

/** @type {(Kind: new (...values: any[]) => unknown) => (...values: unknown[]) => any} */
const creating =
  (Kind) =>
  (...values) =>
    new Kind(...values);

export const [createHash, createHmac, createSign, createVerify] = [Hash, Hmac, Sign, Verify].map(creating);
export const [createCipheriv, createDecipheriv, createECDH] = [Cipheriv, Decipheriv, ECDH].map(creating);
export const [pbkdf2, scrypt, hkdf] = [withCallback(pbkdf2Sync), withCallback(scryptSync), withCallback(hkdfSync)];

/** @param {any[]} values */
export const sign = (...values) =>
  values[3] ? withCallback(signSync)(...values) : signSync(values[0], values[1], values[2]);
/** @param {any[]} values */
export const verify = (...values) =>
  values[4] ? withCallback(verifySync)(...values) : verifySync(values[0], values[1], values[2], values[3]);

export const generateKeyPair = Object.assign(
  withCallback(generateKeyPairSync, (pair) => [pair.publicKey, pair.privateKey]),
  {
    /** @type {(type: string, options: object) => Promise<object>} */
    [Symbol.for("nodejs.util.promisify.custom")]: async (type, options) => generateKeyPairSync(type, options),
  },
);

/** @type {(left: unknown, right: unknown) => boolean} */
export function timingSafeEqual(left, right) {
  const [a, b] = [left, right].map((value) => {
    if (typeof value === "string")
      throw invalidType("buf", "an instance of ArrayBuffer, Buffer, TypedArray, or DataView", value);
    return toBytes(value);
  });
  if (a.length !== b.length)
    throw coded("ERR_CRYPTO_TIMING_SAFE_EQUAL_LENGTH", "Input buffers must have the same byte length", RangeError);
  return a.reduce((difference, byte, at) => difference | (byte ^ b[at]), 0) === 0;
}

export const webcrypto = crypto;
export const { subtle } = crypto;
export const randomUUID = () => crypto.randomUUID();
/** @param {any} array */
export const getRandomValues = (array) => crypto.getRandomValues(array);
export const getCurves = () => ["prime256v1", "secp384r1", "secp521r1"];
export const getFips = () => 0;
export const constants = { ...numbers };
export const { X509Certificate, createDiffieHellman, diffieHellman, privateEncrypt, publicDecrypt } =
  unavailable("crypto", "use crypto.subtle, or a package such as @noble/curves or node-forge");

export {
  Cipheriv, Decipheriv, getCiphers, hkdfSync, pbkdf2Sync, scryptSync, getHashes, Hash, hash, Hmac, createPrivateKey,
  createPublicKey, createSecretKey, generateKeyPairSync, KeyObject, randomBytes, randomFill, randomFillSync, randomInt,
  privateDecrypt, publicEncrypt, Sign, Verify, ECDH, randomBytes as pseudoRandomBytes,
};

export default {
  Cipheriv, Decipheriv, getCiphers, hkdfSync, pbkdf2Sync, scryptSync, getHashes, Hash, hash, Hmac, createPrivateKey,
  createPublicKey, createSecretKey, generateKeyPairSync, KeyObject, randomBytes, randomFill, randomFillSync, randomInt,
  privateDecrypt, publicEncrypt, Sign, Verify, pseudoRandomBytes: randomBytes, createHash, createHmac, createSign,
  createVerify, createCipheriv, createDecipheriv, pbkdf2, scrypt, hkdf, sign, verify, generateKeyPair, timingSafeEqual,
  webcrypto, subtle, randomUUID, getRandomValues, getCurves, getFips, constants, X509Certificate, createDiffieHellman,
  createECDH, ECDH, diffieHellman, privateEncrypt, publicDecrypt,
};
