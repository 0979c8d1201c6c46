// `http.ClientRequest`: writes a request to a socket. An exchange then reads the response.

import { host as thallo } from "../../host.js";
import { Buffer } from "./buffer-class.js";
import { nextTick } from "../process.js";
import { bindContext } from "./context.js";
import { abortError, coded } from "./errors.js";
import { Exchange, hangUpError } from "./http-exchange.js";
import { OutgoingMessage, TOKEN } from "./http-outgoing.js";
import { beforeSocketsClose } from "./socket-lifetime.js";

const METHODS_WITHOUT_BODY = ["GET", "HEAD", "DELETE", "OPTIONS", "TRACE", "CONNECT"];

/** @type {Set<ClientRequest>} */
const unfinished = new Set();

// A request that its job left behind tells nobody that it has ended. A library would retry it in the next job.
beforeSocketsClose(() => {
  // One that limits its requests would count this one for ever, so the instance cannot be used again.
  if ([...unfinished].some(isAwaited)) thallo.instance.retire();
  for (const request of unfinished) {
    for (const stream of [request, request.res]) if (stream) stream.emit = () => true;
    request.destroy();
  }
  unfinished.clear();
});

/** @param {any} request Code that wants only a status does not wait for the body. */
function isAwaited({ destroyed, res }) {
  if (destroyed) return false;
  return !res || (!res.complete && res.listenerCount("data") + res.listenerCount("readable") > 0);
}

/**
 * Takes `(url, options, listener)`, where any may be left out.
 * @param {any[]} values
 * @returns {[any, Function | undefined]}
 */
export function requestArguments(values) {
  const listener = values.find((value) => typeof value === "function");
  const [first, second] = values.filter((value) => typeof value !== "function");
  if (typeof first !== "string" && !(first instanceof URL)) return [{ ...first, ...second }, listener];
  const { protocol, hostname, port, pathname, search, username, password } = new URL(first);
  const auth = username || password ? `${decodeURIComponent(username)}:${decodeURIComponent(password)}` : undefined;
  return [
    {
      protocol,
      hostname: hostname.replace(/^\[|\]$/g, ""),
      port: Number(port) || undefined,
      path: pathname + search,
      auth,
      ...second,
    },
    listener,
  ];
}

export class ClientRequest extends OutgoingMessage {
  /** @type {Exchange | undefined} */
  #exchange;
  /** @type {(() => void) | undefined} The write that waits for a socket. */
  #whenAssigned;
  #isHeadWritten = false;
  #isChunked = false;
  /** @type {number | undefined} Known if `end` got the whole body. */
  #bodyLength;

  /**
   * @param {any} options With `_defaultAgent`, which decides between HTTP and HTTPS.
   * @param {Function} [listener]
   */
  constructor(options, listener) {
    super();
    const { _defaultAgent: usual, createConnection } = options;
    const agent =
      options.agent === false ? new usual.constructor() : (options.agent ?? (createConnection ? undefined : usual));
    const protocol = options.protocol || usual.protocol;
    const defaultPort = options.defaultPort || agent?.defaultPort || usual.defaultPort;
    const [host, port] = [options.hostname || options.host || "localhost", options.port || defaultPort];
    const [method, path] = [String(options.method || "GET").toUpperCase(), options.path || "/"];
    // An agent that serves both protocols, as proxies' agents do, learns which is meant only in `addRequest`.
    const expected =
      agent && !agent.isSecureEndpoint && !agent.callback && agent.protocol ? agent.protocol : usual.protocol;
    if (protocol !== expected)
      throw coded("ERR_INVALID_PROTOCOL", `Protocol "${protocol}" not supported. Expected "${expected}"`, TypeError);
    if (/[^\x21-\xff]/.test(path))
      throw coded("ERR_UNESCAPED_CHARACTERS", "Request path contains unescaped characters", TypeError);
    if (!TOKEN.test(method))
      throw coded("ERR_INVALID_HTTP_TOKEN", `Method must be a valid HTTP token ["${method}"]`, TypeError);

    Object.assign(this, { agent, protocol, host, method, path, timeout: options.timeout, socket: null, res: null });
    Object.assign(this, {
      aborted: false,
      reusedSocket: false,
      shouldKeepAlive: Boolean(agent?.keepAlive || agent?.maxSockets < Infinity),
    });
    this.#setFirstHeaders(options, Number(port) === Number(defaultPort) ? "" : `:${port}`);
    if (listener) this.once("response", bindContext(listener));
    if (options.signal) this.#abortOn(options.signal);
    const connection = { ...options, protocol, host, port, path: options.socketPath };
    if (agent) agent.addRequest(this, connection);
    else this.#connect(createConnection, connection);
    unfinished.add(this);
    if (this.hasHeader("expect")) this.flushHeaders();
  }

  /** @type {(options: any, portSuffix: string) => void} */
  #setFirstHeaders({ headers, auth, setHost = true }, portSuffix) {
    if (Array.isArray(headers)) {
      const fields = Array.isArray(headers[0]) ? headers.flat() : headers;
      for (let at = 0; at < fields.length; at += 2) this.appendHeader(fields[at], fields[at + 1]);
    } else {
      this.setHeaders(Object.entries(headers ?? {}));
    }
    if (setHost && !this.hasHeader("host"))
      this.setHeader("Host", (/^[^[].*:.*:|^::/.test(this.host) ? `[${this.host}]` : this.host) + portSuffix);
    if (auth && !this.hasHeader("authorization"))
      this.setHeader("Authorization", `Basic ${Buffer.from(auth).toString("base64")}`);
  }

  /** @param {AbortSignal} signal */
  #abortOn(signal) {
    const abort = () => this.destroy(abortError(signal));
    if (signal.aborted) nextTick(abort);
    signal.addEventListener("abort", abort);
    this.once("close", () => signal.removeEventListener("abort", abort));
  }

  /** @type {(createConnection: Function, options: object) => void} */
  #connect(createConnection, options) {
    let isCreated = false;
    /** @type {(error: Error | null, socket?: unknown) => void} */
    const created = (error, socket) => {
      if (!isCreated) this.onSocket(socket, error);
      isCreated = true;
    };
    const socket = createConnection(options, created);
    if (socket) created(null, socket);
  }

  get connection() {
    return this.socket;
  }

  get finished() {
    return this.writableEnded;
  }

  /** @type {(socket: any, error?: Error | null) => void} An agent calls this. */
  onSocket(socket, error) {
    if (error) return void this.destroy(error);
    if (this.destroyed) return void socket.destroy();
    socket._httpMessage = this;
    this.#exchange = new Exchange(this, socket, () => this.#close());
    nextTick(() => {
      if (this.destroyed) return;
      this.socket = socket;
      if (this.timeout !== undefined) socket.setTimeout?.(this.timeout);
      this.emit("socket", socket);
      this.#whenAssigned?.();
    });
  }

  /** @type {(milliseconds: number, listener?: () => void) => this} */
  setTimeout(milliseconds, listener) {
    if (listener) this.once("timeout", listener);
    this.timeout = milliseconds;
    if (this.socket?._httpMessage === this) this.socket.setTimeout(milliseconds);
    return this;
  }

  setNoDelay() {}

  setSocketKeepAlive() {}

  /** Proxies' agents call this after they change the path. The head is made later here, so nothing needs making again. */
  _implicitHeader() {}

  flushHeaders() {
    if (!this.headersSent) this.write("");
  }

  /** @param {any[]} values */
  write(...values) {
    this.headersSent = true;
    return super.write(...values);
  }

  /** @param {any[]} values */
  end(...values) {
    const [body, encoding] = values.filter((value) => typeof value !== "function");
    if (!this.headersSent) this.#bodyLength = body ? Buffer.byteLength(body, encoding) : 0;
    this.headersSent = true;
    return super.end(...values);
  }

  /** The request's head the first time, and nothing after. */
  #takeHead() {
    if (this.#isHeadWritten) return "";
    this.#isHeadWritten = true;
    const lines = this.getRawHeaderNames().flatMap((name) => {
      const values = [this.getHeader(name)].flat();
      return (/^cookie$/i.test(name) ? [values.join("; ")] : values).map((value) => `${name}: ${value}`);
    });
    if (this.hasHeader("connection")) this.shouldKeepAlive = !/close/i.test(this.getHeader("connection"));
    else lines.push(`Connection: ${this.shouldKeepAlive ? "keep-alive" : "close"}`);
    this.#isChunked = /chunked/i.test(this.getHeader("transfer-encoding"));
    const isFramed = this.hasHeader("content-length") || this.hasHeader("transfer-encoding");
    if (!isFramed && (this.#bodyLength || !METHODS_WITHOUT_BODY.includes(this.method))) {
      this.#isChunked = this.#bodyLength === undefined;
      lines.push(this.#isChunked ? "Transfer-Encoding: chunked" : `Content-Length: ${this.#bodyLength}`);
    }
    return (this._header = [`${this.method} ${this.path} HTTP/1.1`, ...lines, "", ""].join("\r\n"));
  }

  /** @type {(bytes: Buffer | undefined, done: () => void) => void} No bytes is the end of the body. */
  #send(bytes, done) {
    if (!this.socket) return void (this.#whenAssigned = () => this.#send(bytes, done));
    /** @type {Buffer[]} */
    const parts = [Buffer.from(this.#takeHead(), "latin1")];
    if (this.#isChunked && bytes?.length)
      parts.push(Buffer.from(`${bytes.length.toString(16)}\r\n`), bytes, Buffer.from("\r\n"));
    else if (this.#isChunked && !bytes) parts.push(Buffer.from("0\r\n\r\n"));
    else if (bytes) parts.push(bytes);
    const filled = parts.filter((part) => part.length > 0);
    // A socket's failure reaches the request as an event, so these ignore it.
    if (filled.length === 0 || !this.socket.writable) done();
    else
      this.socket.write(
        filled.length === 1 ? filled[0] : Buffer.concat(filled),
        (/** @type {unknown} */ error) => error || done(),
      );
  }

  /** @type {(bytes: Buffer, encoding: string, done: () => void) => void} */
  _write(bytes, _encoding, done) {
    this.#send(bytes, done);
  }

  /** @type {(chunks: { chunk: Buffer }[], done: () => void) => void} */
  _writev(chunks, done) {
    this.#send(Buffer.concat(chunks.map(({ chunk }) => chunk)), done);
  }

  /** @param {() => void} done */
  _final(done) {
    this.#send(undefined, done);
  }

  abort() {
    if (!this.aborted) nextTick(() => this.emit("abort"));
    this.aborted = true;
    this.destroy();
  }

  /** @type {(error: Error | null, done: (error?: Error | null) => void) => void} */
  _destroy(error, done) {
    if (this.#exchange) {
      done();
      this.#exchange.abort(error);
    } else {
      done(error ?? (this.aborted ? null : hangUpError()));
      nextTick(() => this.#close());
    }
  }

  #close() {
    unfinished.delete(this);
    this.destroyed = true;
    this.emit("close");
  }
}
