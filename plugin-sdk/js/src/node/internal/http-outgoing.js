// `http.OutgoingMessage`: the headers of a request.

import { Writable } from "../stream.js";
import { coded } from "./errors.js";

export const TOKEN = /^[\^_`a-zA-Z\-0-9!#$%&'*+.|~]+$/;

/** @param {unknown} name */
export function validateHeaderName(name) {
  if (typeof name === "string" && TOKEN.test(name)) return;
  throw coded("ERR_INVALID_HTTP_TOKEN", `Header name must be a valid HTTP token ["${name}"]`, TypeError);
}

/** @type {(name: string, value: unknown) => void} */
export function validateHeaderValue(name, value) {
  if (value === undefined)
    throw coded("ERR_HTTP_INVALID_HEADER_VALUE", `Invalid value "undefined" for header "${name}"`, TypeError);
  if (/[^\t\x20-\x7e\x80-\xff]/.test(String(value))) {
    throw coded("ERR_INVALID_CHAR", `Invalid character in header content ["${name}"]`, TypeError);
  }
}

export class OutgoingMessage extends /** @type {new (options: object) => any} */ (Writable) {
  /** @type {Map<string, [string, any]>} Each name as it was written, and its value, by the name in lower case. */
  #headers = new Map();
  headersSent = false;

  constructor() {
    super({ autoDestroy: false, emitClose: false });
  }

  /** @param {string} verb */
  #checkUnsent(verb) {
    if (this.headersSent)
      throw coded("ERR_HTTP_HEADERS_SENT", `Cannot ${verb} headers after they are sent to the client`);
  }

  /** @type {(name: string, value: unknown) => this} */
  setHeader(name, value) {
    this.#checkUnsent("set");
    validateHeaderName(name);
    validateHeaderValue(name, value);
    this.#headers.set(name.toLowerCase(), [name, value]);
    return this;
  }

  /** @param {Iterable<[string, unknown]>} headers */
  setHeaders(headers) {
    for (const [name, value] of headers) this.setHeader(name, value);
    return this;
  }

  /** @type {(name: string, value: unknown) => this} */
  appendHeader(name, value) {
    return this.setHeader(name, this.hasHeader(name) ? [this.getHeader(name), value].flat() : value);
  }

  /** @param {string} name */
  removeHeader(name) {
    this.#checkUnsent("remove");
    this.#headers.delete(name.toLowerCase());
  }

  /** @param {string} name */
  getHeader(name) {
    return this.#headers.get(name.toLowerCase())?.[1];
  }

  /** @param {string} name */
  hasHeader(name) {
    return this.#headers.has(name.toLowerCase());
  }

  getHeaders() {
    return Object.assign(
      Object.create(null),
      Object.fromEntries([...this.#headers].map(([key, [, value]]) => [key, value])),
    );
  }

  getHeaderNames() {
    return [...this.#headers.keys()];
  }

  getRawHeaderNames() {
    return [...this.#headers.values()].map(([name]) => name);
  }
}
