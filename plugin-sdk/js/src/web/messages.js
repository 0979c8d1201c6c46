// `Request` and `Response`.

import { AbortSignal } from "./abort.js";
import { Body, contents } from "./body.js";
import { defineClasses } from "./define.js";

const NO_BODY = [101, 103, 204, 205, 304];

/** Options that matter only in a browser. Libraries read them back to see what the platform supports. */
const DEFAULTS = {
  cache: "default",
  credentials: "same-origin",
  destination: "",
  duplex: "half",
  integrity: "",
  keepalive: false,
  mode: "cors",
  referrer: "about:client",
  referrerPolicy: "",
};

export class Request extends Body {
  /** @type {Record<string, any>} */
  #fields;

  /**
   * @param {unknown} input
   * @param {Record<string, any>} [options]
   */
  constructor(input, options) {
    const base = input instanceof Request ? input : undefined;
    const body = options?.body ?? (base && contents.get(base));
    super(body, options?.headers ?? base?.headers);
    const defaults = { ...DEFAULTS, method: "GET", redirect: "follow", signal: undefined };
    const fields = (this.#fields = base ? { ...base.#fields } : { ...defaults, url: parseUrl(input) });
    for (const name of Object.keys(defaults)) Reflect.set(fields, name, options?.[name] ?? Reflect.get(fields, name));
    if (/^(delete|get|head|options|post|put)$/i.test(this.method)) this.#fields.method = this.method.toUpperCase();
    if (body !== undefined && /^(GET|HEAD)$/.test(this.method))
      throw new TypeError(`a ${this.method} request cannot have a body`);
  }

  static {
    for (const name of Object.keys(DEFAULTS)) {
      Object.defineProperty(this.prototype, name, {
        configurable: true,
        /** @this {Request} */
        get() {
          return this.#fields[name];
        },
      });
    }
  }

  /** @returns {string} */
  get url() {
    return this.#fields.url;
  }

  /** @returns {string} */
  get method() {
    return this.#fields.method;
  }

  /** @returns {RequestRedirect} */
  get redirect() {
    return this.#fields.redirect;
  }

  /** @returns {AbortSignal} */
  get signal() {
    return (this.#fields.signal ??= new AbortSignal());
  }

  clone() {
    return new Request(this, { method: this.method, body: contents.get(this)?.clone() });
  }
}

/** @param {unknown} input */
function parseUrl(input) {
  if (!URL.canParse(String(input))) throw new TypeError(`${JSON.stringify(String(input))} is not an absolute URL`);
  return new URL(String(input)).href;
}

/** @typedef {{ status: number, statusText: string, url: string, redirected: boolean, type: string }} Head */

/** @type {(response: Response, head: Partial<Head>) => Response} Sets what a constructor's options cannot. */
export let withHead;

export class Response extends Body {
  /** @type {Head} */
  #head;

  static {
    withHead = (response, head) => (Object.assign(response.#head, head), response);
  }

  /**
   * @param {unknown} [body]
   * @param {ResponseInit} [options]
   */
  constructor(body, options) {
    super(body, options?.headers);
    const status = Number(options?.status ?? 200);
    if (!(status >= 200 && status <= 599)) throw new RangeError(`a status must be from 200 to 599, not ${status}`);
    if (contents.has(this) && !mayHaveBody(status))
      throw new TypeError(`a response with the status ${status} cannot have a body`);
    this.#head = { status, statusText: String(options?.statusText ?? ""), url: "", redirected: false, type: "default" };
  }

  get status() {
    return this.#head.status;
  }

  get statusText() {
    return this.#head.statusText;
  }

  get ok() {
    return this.#head.status >= 200 && this.#head.status < 300;
  }

  get url() {
    return this.#head.url;
  }

  get redirected() {
    return this.#head.redirected;
  }

  get type() {
    return this.#head.type;
  }

  clone() {
    return withHead(new Response(contents.get(this)?.clone(), { headers: this.headers }), this.#head);
  }

  /**
   * @param {unknown} value
   * @param {ResponseInit} [options]
   */
  static json(value, options) {
    const headers = new Headers(options?.headers);
    if (!headers.has("content-type")) headers.set("content-type", "application/json");
    return new Response(JSON.stringify(value), { ...options, headers });
  }

  /** @param {unknown} url */
  static redirect(url, status = 302) {
    return new Response(null, { status, headers: { location: parseUrl(url) } });
  }

  static error() {
    return withHead(new Response(), { status: 0, type: "error" });
  }
}

/** @param {number} status */
export const mayHaveBody = (status) => !NO_BODY.includes(status);

defineClasses({ Request, Response });
