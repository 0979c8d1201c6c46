// Stands in for the package `undici`, which is the source of Node's own `fetch`, and parses HTTP with WebAssembly.
// The node keeps the connections here, so a dispatcher has no pool and no options.

import "./fetch.js";
import { Readable } from "../node/stream.js";

/** @typedef {Record<string, any>} Options */

/** @param {string} what */
function refusal(what) {
  return function () {
    throw new Error(
      `undici's ${what} does not work in a plugin: the node makes the connections, and has the \`proxy\` setting`,
    );
  };
}

/**
 * @param {unknown} url
 * @param {Options} [options]
 */
async function request(url, { method, headers, body, query, signal, maxRedirections } = {}) {
  const target = new URL(String(url));
  for (const [name, value] of new URLSearchParams(query)) target.searchParams.append(name, value);
  const response = await fetch(target, {
    method: method ?? (body ? "PUT" : "GET"),
    headers,
    body: typeof body === "string" ? new TextEncoder().encode(body) : body,
    signal,
    redirect: maxRedirections > 0 ? "follow" : "manual",
  });
  const cookies = response.headers.getSetCookie();
  return {
    statusCode: response.status,
    headers: { ...Object.fromEntries(response.headers), ...(cookies.length > 1 && { "set-cookie": cookies }) },
    trailers: {},
    body: bodyOf(response),
  };
}

/**
 * A stream of Node's, with the methods of a response.
 * @param {Response} response
 */
function bodyOf(response) {
  const chunks = (async function* () {
    for await (const chunk of response.body ?? []) yield Buffer.from(chunk);
  })();
  const readers = /** @type {const} */ (["arrayBuffer", "blob", "bytes", "json", "text"]).map((name) => [
    name,
    () => response[name](),
  ]);
  const dump = async () => response.body?.cancel();
  return Object.assign(Readable.from(chunks, { objectMode: false }), Object.fromEntries(readers), { dump });
}

class Dispatcher {
  #origin;

  /** @param {unknown} [origin] An `Agent` has options in its place, and each of its requests names an origin. */
  constructor(origin) {
    this.#origin = origin;
  }

  /** @param {Options} options */
  request(options) {
    return request(new URL(options.origin ?? this.#origin).origin + options.path, options);
  }

  async close() {}

  async destroy() {}

  static {
    for (const name of ["compose", "connect", "dispatch", "stream"])
      Reflect.set(this.prototype, name, refusal(`\`${name}\``));
  }
}

let dispatcher = new Dispatcher();

export default {
  fetch,
  request,
  Headers,
  Request,
  Response,
  FormData,
  Dispatcher,
  Agent: Dispatcher,
  Client: Dispatcher,
  Pool: Dispatcher,
  getGlobalDispatcher: () => dispatcher,
  setGlobalDispatcher: (/** @type {Dispatcher} */ other) => void (dispatcher = other),
  ProxyAgent: refusal("ProxyAgent"),
  EnvHttpProxyAgent: refusal("EnvHttpProxyAgent"),
  stream: refusal("`stream`"),
};
