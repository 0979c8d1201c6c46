// Signatures with RSA and ECDSA, and encryption with RSA-OAEP.

import {
  RSA_PKCS1_OAEP_PADDING,
  RSA_PKCS1_PSS_PADDING,
  RSA_PSS_SALTLEN_DIGEST,
} from "unenv/node/internal/crypto/constants";

import { Buffer } from "./buffer-class.js";
import { Writable } from "../stream.js";
import { encoded, toBytes } from "./bytes.js";
import { hashNamed } from "./crypto-hash.js";
import { createPrivateKey, createPublicKey } from "./crypto-keys.js";
import { element, INTEGER, members, SEQUENCE } from "./der.js";
import { unavailableError } from "./errors.js";
import { subtle } from "./subtle.js";

/** @param {string} name */
function nativeHash(name) {
  const { native } = hashNamed(name);
  if (!native) throw unavailableError(`RSA or ECDSA with ${name}`, "use SHA-1, SHA-256, SHA-384 or SHA-512");
  return native;
}

/**
 * The algorithms that a signature may have, the usual one first.
 * @type {(digest: string | null, key: import("./crypto-keys.js").KeyObject, options: any) => object[]}
 */
function algorithmsOf(digest, key, { padding, saltLength }) {
  const hash = nativeHash(digest ?? "sha256");
  if (key.asymmetricKeyType === "ec") return [{ name: "ECDSA", hash, namedCurve: key.export({ format: "jwk" }).crv }];
  if (padding !== RSA_PKCS1_PSS_PADDING) return [{ name: "RSASSA-PKCS1-v1_5", hash }];
  const hashLength = hashNamed(hash).portable.outputLen;
  const longest = Math.ceil((key.asymmetricKeyDetails.modulusLength - 1) / 8) - hashLength - 2;
  const lengths =
    saltLength >= 0 ? [saltLength] : saltLength === RSA_PSS_SALTLEN_DIGEST ? [hashLength] : [longest, hashLength];
  return lengths.map((length) => ({ name: "RSA-PSS", hash, saltLength: length }));
}

/** @type {WeakMap<object, Record<string, CryptoKey>>} An imported key keeps what its first use computes, which is most of the work. */
const imported = new WeakMap();

/** @type {(method: string, algorithm: any, key: import("./crypto-keys.js").KeyObject, ...data: Uint8Array[]) => any} */
function use(method, algorithm, key, ...data) {
  const forms = imported.get(key) ?? {};
  imported.set(key, forms);
  const form = `${method} ${algorithm.name} ${algorithm.hash}`;
  forms[form] ??= subtle.importKey("jwk", key.export({ format: "jwk" }), algorithm, false, [method]);
  return subtle[method](algorithm, forms[form], ...data);
}

/** @param {Buffer} pair ECDSA's two numbers side by side, as the web has them. Node has them in DER. */
function pairToDer(pair) {
  const integers = [pair.subarray(0, pair.length / 2), pair.subarray(pair.length / 2)].map((half) => {
    const digits = half.subarray(half.findIndex((byte) => byte !== 0));
    return element(INTEGER, new Uint8Array(digits[0] < 0x80 ? 0 : 1), digits);
  });
  return element(SEQUENCE, ...integers);
}

/** @type {(der: Buffer, size: number) => Buffer} Gives no bytes if the signature is malformed. */
function derToPair(der, size) {
  try {
    const pair = Buffer.concat(
      members(der).map(({ body }) => Buffer.concat([new Uint8Array(size), body]).subarray(-size)),
    );
    return pairToDer(pair).equals(der) ? pair : Buffer.alloc(0);
  } catch {
    return Buffer.alloc(0);
  }
}

/** @type {(key: import("./crypto-keys.js").KeyObject, options: any) => boolean} */
const isDer = (key, options) => key.asymmetricKeyType === "ec" && options.dsaEncoding !== "ieee-p1363";

/** @type {(digest: string | null, data: unknown, input: unknown) => Buffer} */
export function signSync(digest, data, input) {
  const key = createPrivateKey(input);
  const signature = toBytes(use("sign", algorithmsOf(digest, key, input)[0], key, toBytes(data)));
  return isDer(key, input) ? pairToDer(signature) : signature;
}

/** @type {(digest: string | null, data: unknown, input: unknown, signature: unknown) => boolean} */
export function verifySync(digest, data, input, signature) {
  const key = createPublicKey(input);
  const given = toBytes(signature, undefined, "signature");
  const bytes = isDer(key, input)
    ? derToPair(given, Buffer.byteLength(key.export({ format: "jwk" }).x, "base64"))
    : given;
  return algorithmsOf(digest, key, input).some((algorithm) => use("verify", algorithm, key, bytes, toBytes(data)));
}

/** What `Sign` and `Verify` share: they gather the message. */
class Message extends Writable {
  /** @type {Buffer[]} */
  _parts = [];

  /** @param {string} digest */
  constructor(digest) {
    super();
    this._digest = nativeHash(digest);
  }

  /** @type {(data: unknown, encoding?: string) => this} */
  update(data, encoding) {
    this._parts.push(Buffer.from(toBytes(data, encoding)));
    return this;
  }

  /** @type {(chunk: unknown, encoding: string, done: () => void) => void} */
  _write(chunk, encoding, done) {
    this.update(chunk, encoding);
    done();
  }
}

export class Sign extends Message {
  /** @type {(key: unknown, encoding?: string) => any} */
  sign(key, encoding) {
    return encoded(signSync(this._digest, Buffer.concat(this._parts), key), encoding);
  }
}

export class Verify extends Message {
  /** @type {(key: unknown, signature: unknown, encoding?: string) => boolean} */
  verify(key, signature, encoding) {
    return verifySync(this._digest, Buffer.concat(this._parts), key, toBytes(signature, encoding, "signature"));
  }
}

/** @param {any} options */
function oaep({ padding = RSA_PKCS1_OAEP_PADDING, oaepHash = "sha1", oaepLabel }) {
  if (padding !== RSA_PKCS1_OAEP_PADDING)
    throw unavailableError("RSA encryption with this padding", "use RSA_PKCS1_OAEP_PADDING");
  return { name: "RSA-OAEP", hash: nativeHash(oaepHash), ...(oaepLabel && { label: toBytes(oaepLabel) }) };
}

/** @type {(key: unknown, data: unknown) => Buffer} */
export const publicEncrypt = (key, data) => toBytes(use("encrypt", oaep(key), createPublicKey(key), toBytes(data)));
/** @type {(key: unknown, data: unknown) => Buffer} */
export const privateDecrypt = (key, data) => toBytes(use("decrypt", oaep(key), createPrivateKey(key), toBytes(data)));
