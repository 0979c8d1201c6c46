// Key agreement on elliptic curves, which Web Push uses.

import { Buffer } from "./buffer-class.js";
import { encoded, toBytes } from "./bytes.js";
import { createPrivateKey, CURVE_PARAMETER, CURVES, generateKeyPairSync } from "./crypto-keys.js";
import { element, INTEGER, OCTET_STRING, SEQUENCE } from "./der.js";
import { coded } from "./errors.js";
import { subtle } from "./subtle.js";

const UNCOMPRESSED_POINT = 4;

/** @param {string} text */
const fromJwk = (text) => Buffer.from(text, "base64");

export class ECDH {
  #curve;
  /** @type {any} */
  #jwk;

  /** @param {string} name */
  constructor(name) {
    const curve = CURVES.find(({ openssl }) => openssl === name);
    if (!curve) throw coded("ERR_CRYPTO_INVALID_CURVE", "Invalid EC curve name", TypeError);
    this.#curve = curve;
  }

  get #keys() {
    if (!this.#jwk) throw coded("ERR_CRYPTO_OPERATION_FAILED", "Call generateKeys or setPrivateKey first");
    return this.#jwk;
  }

  /** @param {string} [encoding] */
  generateKeys(encoding) {
    this.#jwk = generateKeyPairSync("ec", { namedCurve: this.#curve.name }).privateKey.export({ format: "jwk" });
    return this.getPublicKey(encoding);
  }

  /** @type {(key: unknown, encoding?: string) => this} */
  setPrivateKey(key, encoding) {
    const [given, secret] = [toBytes(key, encoding), Buffer.alloc(this.#curve.bytes)];
    secret.set(given, secret.length - given.length);
    const curve = element(CURVE_PARAMETER, Buffer.from(this.#curve.id, "hex"));
    const der = element(SEQUENCE, element(INTEGER, Uint8Array.of(1)), element(OCTET_STRING, secret), curve);
    this.#jwk = createPrivateKey({ key: der, format: "der", type: "sec1" }).export({ format: "jwk" });
    return this;
  }

  /** @param {string} [encoding] */
  getPrivateKey(encoding) {
    return encoded(fromJwk(this.#keys.d), encoding);
  }

  /** @type {(encoding?: string, format?: string) => any} */
  getPublicKey(encoding, format = "uncompressed") {
    if (format !== "uncompressed") throw coded("ERR_CRYPTO_ECDH_INVALID_FORMAT", "A plugin has only uncompressed keys");
    const { x, y } = this.#keys;
    return encoded(Buffer.concat([Uint8Array.of(UNCOMPRESSED_POINT), fromJwk(x), fromJwk(y)]), encoding);
  }

  /** @type {(theirs: unknown, inputEncoding?: string, encoding?: string) => any} */
  computeSecret(theirs, inputEncoding, encoding) {
    const algorithm = { name: "ECDH", namedCurve: this.#curve.name };
    const own = subtle.importKey("jwk", this.#keys, algorithm, false, ["deriveBits"]);
    const other = subtle.importKey("raw", toBytes(theirs, inputEncoding), algorithm, false, []);
    return encoded(subtle.deriveBits({ name: "ECDH", public: other }, own, this.#curve.bytes * 8), encoding);
  }
}
