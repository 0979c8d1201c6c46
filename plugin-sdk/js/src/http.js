// Whole HTTP requests, to the origins of the plugin's `http` grant.

import { decoder, encoder, parseJson, text, toJson } from "./codec.js";
import { Invalid, millis } from "./errors.js";

/**
 * @typedef {object} RequestOptions
 * @property {Record<string, string>} [headers]
 * @property {string | Uint8Array} [body]
 * @property {unknown} [json] The alternative to `body`. Its type is `application/json` unless a header gives another.
 * @property {number} [timeout] In milliseconds.
 */

/** Unlike `fetch`, it blocks, and throws a `HostError` that says why. Any status is a response. */
export class Http {
  #link;

  /** @param {import("./link.js").Link} link */
  constructor(link) {
    this.#link = link;
  }

  /**
   * @param {string | URL} url
   * @param {RequestOptions} [options]
   */
  get(url, options) {
    return this.request("GET", url, options);
  }

  /**
   * @param {string | URL} url
   * @param {RequestOptions} [options]
   */
  post(url, options) {
    return this.request("POST", url, options);
  }

  /**
   * @param {string} method
   * @param {string | URL} url
   * @param {RequestOptions} [options]
   */
  request(method, url, { headers, body, json, timeout, ...unknown } = {}) {
    const [stray] = Object.keys(unknown);
    if (stray) throw new Invalid(`a request takes \`headers\`, \`body\`, \`json\` and \`timeout\`, not \`${stray}\``);
    const sent = new Headers(headers);
    if (json !== undefined) {
      if (body !== undefined) throw new Invalid("give a request `body` or `json`, not both");
      body = toJson(json, "the request's body");
      if (!sent.has("content-type")) sent.set("content-type", "application/json");
    }
    const request = {
      method: text(method, "a method"),
      url: String(url),
      headers: [...sent],
      body: body instanceof Uint8Array ? body : encoder.encode(text(body ?? "", "a body that is not bytes")),
      timeoutMs: timeout === undefined ? undefined : BigInt(millis(timeout, "`timeout`")),
    };
    return new HttpResponse(this.#link.call((host) => host.http.send(request)));
  }
}

/** A whole response. */
class HttpResponse {
  /** @param {{ status: number, headers: [string, string][], body: Uint8Array, url: string }} response */
  constructor({ status, headers, body, url }) {
    this.status = status;
    /** Whether the status is 2xx. */
    this.ok = status >= 200 && status < 300;
    /**
     * Names are in lower case. The values of a repeated header are joined by commas.
     * @type {Record<string, string>}
     */
    this.headers = Object.create(null);
    for (const [name, value] of headers) {
      this.headers[name] = name in this.headers ? `${this.headers[name]}, ${value}` : value;
    }
    this.body = body;
    /** Where it came from, after any redirects. */
    this.url = url;
  }

  /** The body as UTF-8, with anything else replaced. */
  text() {
    return decoder.decode(this.body);
  }

  /** The body as JSON. */
  json() {
    return parseJson(this.text());
  }
}
