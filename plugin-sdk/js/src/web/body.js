// What a request and a response share: a body that can be read once.

import "./streams.js";
import { decoder, encoder } from "../codec.js";
import { Blob, contentOf } from "./blob.js";
import { isBytes, joinBytes, toBytes } from "./bytes.js";
import { FormData, parseForm, toMultipart } from "./form-data.js";

/**
 * Where a body's bytes come from. It becomes a `ReadableStream` only on demand, since streams are slow.
 * @typedef {object} Source
 * @property {() => Uint8Array | undefined | Promise<Uint8Array | undefined>} read Gives `undefined` at the end.
 * @property {(reason: unknown) => unknown} [cancel]
 */

/** @type {WeakMap<Body, Content>} */
export const contents = new WeakMap();

export class Content {
  isUsed = false;
  #source;
  /** @type {ReadableStream | undefined} */
  #stream;

  /** @param {Source | ReadableStream} source */
  constructor(source) {
    if (source instanceof ReadableStream) this.#stream = source;
    else this.#source = source;
  }

  get stream() {
    const source = /** @type {Source} */ (this.#source);
    return (this.#stream ??= new ReadableStream({
      type: "bytes",
      pull: async (controller) => {
        this.isUsed = true;
        const chunk = await source.read();
        if (chunk?.length) return controller.enqueue(/** @type {Uint8Array<ArrayBuffer>} */ (chunk));
        controller.close();
        controller.byobRequest?.respond(0);
      },
      cancel: (reason) => void ((this.isUsed = true), source.cancel?.(reason)),
    }));
  }

  #checkUnused() {
    if (this.isUsed || this.#stream?.locked) throw new TypeError("the body has been read already");
  }

  async readAll() {
    this.#checkUnused();
    this.isUsed = true;
    const reader = this.#stream?.getReader();
    const read = reader ? async () => (await reader.read()).value : /** @type {Source} */ (this.#source).read;
    const chunks = [];
    for (let chunk; (chunk = await read()) !== undefined;)
      chunks.push(typeof chunk === "string" ? encoder.encode(chunk) : toBytes(chunk));
    return joinBytes(chunks);
  }

  clone() {
    this.#checkUnused();
    const [kept, given] = this.stream.tee();
    [this.#stream, this.#source] = [kept, undefined];
    return new Content(given);
  }
}

/** @param {Uint8Array} bytes */
function fromBytes(bytes) {
  const chunks = [bytes];
  return new Content({ read: () => chunks.pop() });
}

/**
 * @param {any} body
 * @returns {[Content, string?]} With the `Content-Type` that goes with it.
 */
function extract(body) {
  if (body instanceof Content) return [body];
  if (body instanceof ReadableStream) return [new Content(body)];
  if (isBytes(body)) return [fromBytes(toBytes(body).slice())];
  if (body instanceof Blob) return [fromBytes(contentOf(body).slice()), body.type];
  if (body instanceof FormData) {
    const { bytes, type } = toMultipart(body);
    return [fromBytes(bytes), type];
  }
  // As in Node, whose own streams are such iterables.
  if (body[Symbol.asyncIterator]) return [new Content(Reflect.get(ReadableStream, "from")(body))];
  const type = body instanceof URLSearchParams ? "application/x-www-form-urlencoded" : "text/plain";
  return [fromBytes(encoder.encode(String(body))), `${type};charset=UTF-8`];
}

export class Body {
  /** @type {Headers} */
  #headers;

  /**
   * @param {unknown} body
   * @param {HeadersInit} [headers]
   */
  constructor(body, headers) {
    this.#headers = new Headers(headers);
    if (body === null || body === undefined) return;
    const [content, type] = extract(body);
    contents.set(this, content);
    if (type && !this.#headers.has("content-type")) this.#headers.set("content-type", type);
  }

  get headers() {
    return this.#headers;
  }

  get body() {
    return contents.get(this)?.stream ?? null;
  }

  get bodyUsed() {
    return contents.get(this)?.isUsed ?? false;
  }

  async bytes() {
    return (await contents.get(this)?.readAll()) ?? new Uint8Array();
  }

  async arrayBuffer() {
    return (await this.bytes()).buffer;
  }

  async text() {
    return decoder.decode(await this.bytes());
  }

  async json() {
    // After an `await`, the stack no longer has the caller.
    const callSite = new SyntaxError();
    const text = await this.text();
    try {
      return JSON.parse(text);
    } catch (/** @type {any} */ error) {
      error.stack = callSite.stack?.replace(/.*/, () => String(error));
      throw error;
    }
  }

  async blob() {
    return new Blob([await this.bytes()], { type: this.#headers.get("content-type") ?? "" });
  }

  async formData() {
    return parseForm(await this.bytes(), this.#headers.get("content-type") ?? "");
  }
}
