// Secrets under test: the handler gets placeholders, and the test's server gets the values.

import { Buffer } from "node:buffer";
import { createHash, createHmac } from "node:crypto";

import { Denied, Invalid, TooLarge } from "../src/errors.js";

/** @import { Sent } from "./servers.js" */

const ALGORITHMS = ["sha1", "sha256", "sha384", "sha512"];
const MAX_SIGNED_BYTES = 32 * 1024 * 1024;

export class Secret {
  #key;

  /**
   * @param {string} name
   * @param {string | Uint8Array} value
   */
  constructor(name, value) {
    this.#key = Buffer.from(value);
    this.name = name;
    /** It has the form of a node's. A node's is random, and this one is the same in every run of a test. */
    this.placeholder = `thallo_secret_${createHash("sha256").update(name).digest("hex").slice(0, 32)}`;
    this.value = this.#key.toString();
    this.valueInQuery = encodeURIComponent(this.value).replace(/[!'()*]/g, percentEncoded);
  }

  /**
   * @param {string} algorithm
   * @param {Uint8Array} bytes
   */
  sign(algorithm, bytes) {
    const hash = algorithm.toLowerCase().replaceAll("-", "");
    if (!ALGORITHMS.includes(hash)) {
      throw new Invalid(`the algorithm \`${algorithm}\` is not sha1, sha256, sha384 or sha512`);
    }
    if (bytes.length > MAX_SIGNED_BYTES) throw new TooLarge("what is to be signed is past the limit of 32 MiB");
    return new Uint8Array(createHmac(hash, this.#key).update(bytes).digest());
  }
}

/** The secrets of one request. */
export class SecretsInRequest {
  #secrets;
  /** @type {Set<Secret>} */
  #sent = new Set();

  /** @param {Map<string, Secret>} secrets */
  constructor(secrets) {
    this.#secrets = secrets;
  }

  /**
   * Gives the request as its server gets it. Throws `Denied` if it has a placeholder where no secret may go.
   * @param {Sent} request The names of its headers are in lower case.
   * @returns {Sent}
   */
  fillIn(request) {
    if (this.#secrets.size === 0) return request;
    const [address] = request.url.split("?", 1);
    this.#refuseIn(address, "host or path");
    this.#refuseIn(request.headers.map(([name]) => name).join(" "), "header names");
    this.#refuseIn(Buffer.from(request.body), "body");
    const url = address + this.#replace(request.url.slice(address.length), "valueInQuery");
    /** @type {Sent["headers"]} */
    const headers = request.headers.map(([name, value]) => [name, this.#fillHeader(name, value)]);
    if (request.method === "TRACE" && this.#sent.size > 0) {
      throw new Denied("a TRACE request cannot carry a secret, since its response repeats it");
    }
    return { ...request, url, headers };
  }

  /**
   * Puts the placeholders back in a response's header, since a redirect often repeats the request's query.
   * @param {string} header
   */
  hideIn(header) {
    let hidden = header;
    for (const { value, valueInQuery, placeholder } of this.#sent) {
      hidden = hidden.replaceAll(value, placeholder).replaceAll(valueInQuery, placeholder);
    }
    return hidden;
  }

  /**
   * @param {string} name
   * @param {string} value
   */
  #fillHeader(name, value) {
    if (!hasPlaceholder(this.#secrets, name, value)) return value;
    const credentials = basicCredentials(name, value);
    const filled = this.#replace(credentials ?? value, "value");
    return credentials === undefined ? filled : `Basic ${Buffer.from(filled).toString("base64")}`;
  }

  /**
   * @param {string} text
   * @param {"value" | "valueInQuery"} form
   */
  #replace(text, form) {
    let filled = text;
    for (const secret of foundIn(this.#secrets, text)) {
      this.#sent.add(secret);
      // In a string, `replaceAll` would take `$&` and the like for patterns.
      filled = filled.replaceAll(secret.placeholder, () => secret[form]);
    }
    return filled;
  }

  /**
   * @param {string | Buffer} content
   * @param {string} part
   */
  #refuseIn(content, part) {
    const [secret] = foundIn(this.#secrets, content);
    const rule = "the node puts its value only in headers and the query";
    if (secret) throw new Denied(`the secret ${secret.name} is in a request's ${part}: ${rule}`);
  }
}

/**
 * Whether a header has a placeholder, plainly or inside Basic authentication.
 * @param {Map<string, Secret>} secrets
 * @param {string} name
 * @param {string} value
 */
export function hasPlaceholder(secrets, name, value) {
  return foundIn(secrets, basicCredentials(name, value) ?? value).length > 0;
}

/**
 * @param {Map<string, Secret>} secrets
 * @param {{ includes(text: string): boolean }} content
 */
function foundIn(secrets, content) {
  return [...secrets.values()].filter(({ placeholder }) => content.includes(placeholder));
}

/**
 * @param {string} name
 * @param {string} value
 */
function basicCredentials(name, value) {
  const encoded = name === "authorization" ? /^basic +([a-z\d+/]+=*)$/i.exec(value)?.[1] : undefined;
  return encoded && Buffer.from(encoded, "base64").toString();
}

/** @param {string} character */
function percentEncoded(character) {
  return `%${character.charCodeAt(0).toString(16).toUpperCase()}`;
}
