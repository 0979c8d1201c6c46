// `http.IncomingMessage`: a response, with its body as a stream.

import { Readable } from "../stream.js";

/** Node keeps only the first of each of these, and joins the values of other headers. */
const SINGLE = new Set(
  `age authorization content-length content-type etag expires from host if-modified-since if-unmodified-since
  last-modified location max-forwards proxy-authorization referer retry-after server user-agent`.split(/\s+/),
);

/** @param {string[]} fields Names and values in turn. */
export function distinctHeaders(fields) {
  /** @type {Record<string, string[]>} */
  const headers = Object.create(null);
  for (let at = 0; at < fields.length; at += 2) (headers[fields[at].toLowerCase()] ??= []).push(fields[at + 1]);
  return headers;
}

/** @param {string[]} fields */
export function joinedHeaders(fields) {
  /** @type {(name: string, values: string[]) => string | string[]} */
  const join = (name, values) =>
    name === "set-cookie" ? values : SINGLE.has(name) ? values[0] : values.join(name === "cookie" ? "; " : ", ");
  return Object.fromEntries(
    Object.entries(distinctHeaders(fields)).map(([name, values]) => [name, join(name, values)]),
  );
}

export class IncomingMessage extends /** @type {new () => any} */ (Readable) {
  /** @param {any} [socket] */
  constructor(socket) {
    super();
    Object.assign(this, { socket, complete: false, aborted: false, url: "", method: null });
    Object.assign(this, { headers: {}, rawHeaders: [], trailers: {}, rawTrailers: [] });
  }

  get connection() {
    return this.socket;
  }

  get headersDistinct() {
    return distinctHeaders(this.rawHeaders);
  }

  /** @type {(milliseconds: number, listener?: () => void) => this} */
  setTimeout(milliseconds, listener) {
    if (listener) this.on("timeout", listener);
    if (!this.complete) this.socket?.setTimeout(milliseconds);
    return this;
  }

  _read() {
    if (!this.complete) this.socket?.resume();
  }

  /** @type {(error: Error | null, done: (error: Error | null) => void) => void} */
  _destroy(error, done) {
    if (!this.readableEnded || !this.complete) {
      this.aborted = true;
      this.emit("aborted");
      if (this.socket?._httpMessage === this.req) this.socket?.destroy(error);
    }
    // As in Node, a response that nobody listens to fails quietly.
    done(this.listenerCount("error") > 0 ? error : null);
  }
}
