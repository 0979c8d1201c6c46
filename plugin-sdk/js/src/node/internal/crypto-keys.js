// `KeyObject`, for secrets and for RSA and EC keys. It holds a JWK, which `crypto.subtle` imports for each use.

import { Buffer } from "./buffer-class.js";
import { toBytes } from "./bytes.js";
import {
  BIT_STRING, certificateFields, element, elements, INTEGER, members, OCTET_STRING, pemBlocks, SEQUENCE, toPem,
} from "./der.js";
import { coded, unavailableError } from "./errors.js";
import { subtle } from "./subtle.js";

/** The object identifiers in a key's DER, in hexadecimal. */
const RSA_ID = "06092a864886f70d0101010500";
const EC_ID = "06072a8648ce3d0201";
export const CURVES = [
  { name: "P-256", openssl: "prime256v1", id: "06082a8648ce3d030107", bytes: 32 },
  { name: "P-384", openssl: "secp384r1", id: "06052b81040022", bytes: 48 },
  { name: "P-521", openssl: "secp521r1", id: "06052b81040023", bytes: 66 },
];
export const CURVE_PARAMETER = 0xa0;
const PRIVATE_MEMBERS = ["d", "p", "q", "dp", "dq", "qi"];

/** @type {Record<string, string>} */
const LABELS = {
  "PRIVATE KEY": "pkcs8",
  "PUBLIC KEY": "spki",
  "RSA PRIVATE KEY": "pkcs1",
  "RSA PUBLIC KEY": "pkcs1",
  "EC PRIVATE KEY": "sec1",
  CERTIFICATE: "certificate",
};

/** @param {string} what */
const unsupported = (what) =>
  unavailableError(what, "it has RSA keys, and EC keys on P-256, P-384 and P-521, without a passphrase");
/** @param {string} hex */
const identifier = (hex) => element(SEQUENCE, Buffer.from(hex, "hex"));
/** @param {any} jwk */
const signingAlgorithm = (jwk) =>
  jwk.kty === "RSA" ? { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" } : { name: "ECDSA", namedCurve: jwk.crv };

/** @type {WeakMap<KeyObject, any>} Kept apart from the objects, so that logging one shows no secret. */
const jwks = new WeakMap();

export class KeyObject {
  /** @param {any} jwk */
  constructor({ alg: _alg, key_ops: _operations, ext: _ext, use: _use, kid: _id, ...jwk }) {
    jwks.set(this, jwk);
  }

  /** @param {CryptoKey} key */
  static from(key) {
    return new KeyObject(subtle.exportKey("jwk", key));
  }

  get [Symbol.toStringTag]() {
    return "KeyObject";
  }

  get type() {
    const { kty, d } = jwks.get(this);
    return kty === "oct" ? "secret" : d ? "private" : "public";
  }

  get asymmetricKeyType() {
    return this.type === "secret" ? undefined : jwks.get(this).kty.toLowerCase();
  }

  get asymmetricKeyDetails() {
    const { n, e, crv } = jwks.get(this);
    /** @param {string} text */
    const number = (text) => BigInt(`0x${Buffer.from(text, "base64").toString("hex")}`);
    if (n) return { modulusLength: number(n).toString(2).length, publicExponent: number(e) };
    return crv && { namedCurve: CURVES.find(({ name }) => name === crv)?.openssl };
  }

  get symmetricKeySize() {
    return this.type === "secret" ? this.export().length : undefined;
  }

  /** @param {KeyObject} other */
  equals(other) {
    const [mine, theirs] = [jwks.get(this), jwks.get(other)];
    return this.type === other.type && Object.keys(mine).every((name) => mine[name] === theirs[name]);
  }

  /** @type {(options?: { format?: string, type?: string, cipher?: string }) => any} */
  export({ format, type, cipher } = {}) {
    const jwk = jwks.get(this);
    if (format === "jwk") return { ...jwk };
    if (this.type === "secret") return Buffer.from(jwk.k, "base64");
    if (cipher) throw unsupported("An encrypted key");
    const [outer, usage] = jwk.d ? ["pkcs8", "sign"] : ["spki", "verify"];
    const inner = jwk.kty === "RSA" ? "pkcs1" : jwk.d && "sec1";
    if (!type || (type !== outer && type !== inner))
      throw coded("ERR_INVALID_ARG_VALUE", `The property 'options.type' is invalid. Received ${type}`, TypeError);
    const wrapped = toBytes(
      subtle.exportKey(outer, subtle.importKey("jwk", jwk, signingAlgorithm(jwk), true, [usage])),
    );
    const der = type === outer ? wrapped : unwrap(wrapped, jwk);
    return format === "der" ? der : toPem(`${type === outer ? "" : `${jwk.kty} `}${this.type.toUpperCase()} KEY`, der);
  }
}

/** @type {(wrapped: Buffer, jwk: any) => Buffer} From PKCS #8 or SPKI to the key's own form. */
function unwrap(wrapped, { d, crv }) {
  if (!d) return members(wrapped)[1].body.subarray(1);
  const key = members(wrapped)[2].body;
  const curve = CURVES.find(({ name }) => name === crv);
  if (!curve) return key;
  const [version, secret, ...rest] = members(key)
    .filter(({ tag }) => tag !== CURVE_PARAMETER)
    .map(({ whole }) => whole);
  return element(SEQUENCE, version, secret, element(CURVE_PARAMETER, Buffer.from(curve.id, "hex")), ...rest);
}

/** @type {(der: Buffer, type: string) => Buffer} From any form to PKCS #8 or SPKI. */
function wrap(der, type) {
  if (type === "certificate") return certificateFields(der)[5].whole;
  if (type !== "pkcs1" && type !== "sec1") return der;
  const parts = members(der);
  if (type === "pkcs1" && parts.length === 2)
    return element(SEQUENCE, identifier(RSA_ID), element(BIT_STRING, Uint8Array.of(0), der));
  const id = type === "pkcs1" ? RSA_ID : EC_ID + parts.find(({ tag }) => tag === CURVE_PARAMETER)?.body.toString("hex");
  return element(SEQUENCE, element(INTEGER, Uint8Array.of(0)), identifier(id), element(OCTET_STRING, der));
}

/** @param {Buffer} der PKCS #8 or SPKI. */
function fromDer(der) {
  const [first, second] = members(der);
  const isPrivate = first.tag === INTEGER;
  const id = elements((isPrivate ? second : first).body)
    .map(({ whole }) => whole.toString("hex"))
    .join("");
  const curve = CURVES.find((known) => id === EC_ID + known.id);
  if (!curve && id !== RSA_ID) throw unsupported("This kind of key");
  const algorithm = signingAlgorithm({ kty: curve ? "EC" : "RSA", crv: curve?.name });
  return KeyObject.from(
    subtle.importKey(isPrivate ? "pkcs8" : "spki", der, algorithm, true, [isPrivate ? "sign" : "verify"]),
  );
}

/** @type {{ der: Buffer, key: KeyObject } | undefined} Libraries read the same PEM again for each signature. */
let lastRead;

/** @type {(input: any, wanted: RegExp) => KeyObject} `wanted` picks among the labels of PEM blocks. */
function readKey(input, wanted) {
  const { key = input, format = "pem", type, encoding } = input ?? {};
  if (key instanceof KeyObject) return key;
  if (key?.[Symbol.toStringTag] === "CryptoKey") return KeyObject.from(key);
  if (format === "jwk") {
    if (key.kty !== "RSA" && key.kty !== "EC") throw unsupported("This kind of key");
    return KeyObject.from(
      subtle.importKey("jwk", jwks.get(new KeyObject(key)), signingAlgorithm(key), true, [key.d ? "sign" : "verify"]),
    );
  }
  const bytes = toBytes(key, encoding, "key");
  if (format === "der") return fromDer(wrap(bytes, type));
  const text = bytes.toString();
  if (/(BEGIN |4,)ENCRYPTED/.test(text)) throw unsupported("An encrypted key");
  const block = pemBlocks(text).find(({ label }) => label in LABELS && wanted.test(label));
  if (!block) throw coded("ERR_OSSL_UNSUPPORTED", "The text holds no key of the right kind in PEM");
  if (!lastRead?.der.equals(block.der))
    lastRead = { der: block.der, key: fromDer(wrap(block.der, LABELS[block.label])) };
  return lastRead.key;
}

/** @type {(key: KeyObject, expected: string) => Error} */
const wrongType = (key, expected) =>
  coded("ERR_CRYPTO_INVALID_KEY_OBJECT_TYPE", `Invalid key object type ${key.type}, expected ${expected}.`, TypeError);

/** @param {unknown} input */
export function createPrivateKey(input) {
  const key = readKey(input, /PRIVATE/);
  if (key.type !== "private") throw wrongType(key, "private");
  return key;
}

/** @param {unknown} input */
export function createPublicKey(input) {
  const key = readKey(input, /./);
  if (key.type === "secret") throw wrongType(key, "private or public");
  if (key.type === "public") return key;
  return new KeyObject(
    Object.fromEntries(Object.entries(jwks.get(key)).filter(([name]) => !PRIVATE_MEMBERS.includes(name))),
  );
}

/** @type {(key: unknown, encoding?: string) => KeyObject} */
export const createSecretKey = (key, encoding) =>
  new KeyObject({ kty: "oct", k: toBytes(key, encoding, "key").toString("base64url") });

/** @type {(key: unknown, encoding?: string) => Buffer} */
export function secretBytes(key, encoding) {
  if (!(key instanceof KeyObject)) return toBytes(key, encoding, "key");
  if (key.type !== "secret") throw wrongType(key, "secret");
  return key.export();
}

/** @type {(type: string, options?: any) => { publicKey: any, privateKey: any }} */
export function generateKeyPairSync(type, { modulusLength, namedCurve, publicKeyEncoding, privateKeyEncoding } = {}) {
  const curve = CURVES.find(({ name, openssl }) => namedCurve === name || namedCurve === openssl);
  if (type !== "rsa" && !(type === "ec" && curve)) throw unsupported(`A key of type ${namedCurve ?? type}`);
  const algorithm = {
    ...signingAlgorithm({ kty: type.toUpperCase(), crv: curve?.name }),
    modulusLength,
    publicExponent: Uint8Array.of(1, 0, 1),
  };
  const pair = subtle.generateKey(algorithm, true, ["sign", "verify"]);
  /** @type {(key: CryptoKey, encoding?: object) => unknown} */
  const finish = (key, encoding) => (encoding ? KeyObject.from(key).export(encoding) : KeyObject.from(key));
  return {
    publicKey: finish(pair.publicKey, publicKeyEncoding),
    privateKey: finish(pair.privateKey, privateKeyEncoding),
  };
}
