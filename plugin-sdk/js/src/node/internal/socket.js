// `net.Socket`.

import { Buffer } from "./buffer-class.js";
import { nextTick } from "../process.js";
import { Duplex } from "../stream.js";
import { isIPv6 } from "./addresses.js";
import { Connection } from "./connection.js";
import { coded, unavailableError } from "./errors.js";
import { hold, release, whenInJob } from "./socket-lifetime.js";

/** These keys are for `TLSSocket`. Libraries put properties of their own on sockets, so names could clash. */
export const CONNECTION = /** @type {any} */ (Symbol("connection"));
export const OPENED = Symbol("opened");
export const CONNECTED = Symbol("connected");
export const TAKE_OVER = Symbol("takeOver");

/**
 * Takes `(options, listener)`, `(port, host, listener)` and the like.
 * @param {any[]} values
 * @returns {[any, (() => void) | undefined]}
 */
export function connectArguments(values) {
  const [first, second] = values;
  const listener = typeof values.at(-1) === "function" ? values.at(-1) : undefined;
  if (typeof first === "object" && first !== null) return [first, listener];
  if (typeof first === "string" && Number.isNaN(Number(first))) return [{ path: first }, listener];
  const more = values.find((value) => typeof value === "object");
  return [{ ...more, port: first, ...(typeof second === "string" && { host: second }) }, listener];
}

/** @param {unknown} port */
function checkPort(port) {
  if (/^\d+$/.test(String(port)) && Number(port) < 65536) return Number(port);
  throw coded("ERR_SOCKET_BAD_PORT", `Port should be >= 0 and < 65536. Received ${port}.`, RangeError);
}

export class Socket extends /** @type {new (options: object) => any} */ (Duplex) {
  connecting = false;
  bytesRead = 0;
  bytesWritten = 0;
  /** @type {NodeJS.Timeout | undefined} */
  #timer;
  /** @type {(() => void) | undefined} The write or the end that waits for the connection. */
  #whenConnected;
  /** @type {((error: Error) => void) | undefined} The callback of the write that is under way. */
  #failWrite;
  #isConnected = false;

  /** @param {any} [options] */
  constructor(options) {
    const { allowHalfOpen = false, highWaterMark, signal } = options ?? {};
    super({ allowHalfOpen, highWaterMark, signal, emitClose: false });
  }

  /** @type {import("./socket-lifetime.js").Held} */
  #held = {
    // An HTTP request that is left behind is just dropped.
    isBusy: () => !this.#isHttp && !this.writableEnded && this[CONNECTION].isBusy,
    closesSoon: () => this[CONNECTION].closesSoon(),
    hangUp: () => {
      this[CONNECTION].close();
      if (this.#isConnected) this.#receive(new Uint8Array());
      nextTick(() => this.destroy());
    },
  };

  get #isHttp() {
    return this._httpMessage !== undefined;
  }

  get pending() {
    return !this.#isConnected;
  }

  get readyState() {
    if (this.connecting) return "opening";
    if (this.readable) return this.writable ? "open" : "readOnly";
    return this.writable ? "writeOnly" : "closed";
  }

  get bufferSize() {
    return this.writableLength;
  }

  /** @param {any[]} values */
  connect(...values) {
    const [options, listener] = connectArguments(values);
    if (listener) this.once("connect", listener);
    if (options.path)
      return this.destroy(unavailableError(`A connection to ${options.path}`, "it has no Unix sockets"));
    const port = checkPort(options.port);
    if (this.destroyed) this._undestroy();
    this.connecting = true;
    const name = options.host || "localhost";
    whenInJob(() => (options.lookup ? this.#lookUp(options.lookup, name, port) : this.#open(name, port)));
    return this;
  }

  /** @type {(lookup: Function, name: string, port: number) => void} */
  #lookUp(lookup, name, port) {
    lookup(name, {}, (/** @type {Error} */ error, /** @type {any} */ found) => {
      if (error) this.destroy(error);
      else this.#open(Array.isArray(found) ? found[0].address : found, port);
    });
  }

  /** @type {(name: string, port: number) => void} */
  #open(name, port) {
    if (this.destroyed) return;
    this.#own(new Connection(name, port, this.#owner()));
    this[CONNECTION].open();
    if (!this.destroyed) this[OPENED]();
  }

  /** @param {Connection} connection */
  #own(connection) {
    this[CONNECTION] = connection;
    hold(this.#held);
    this.setTimeout(this.timeout);
  }

  /** @returns {import("./connection.js").Owner} */
  #owner() {
    return {
      connected: () => this.#connected(),
      received: (bytes) => this.#receive(bytes),
      failed: (error) => this.destroy(error),
    };
  }

  /** @param {Socket} plain Gives up its connection, and carries no more bytes. */
  [TAKE_OVER](plain) {
    const connection = plain[CONNECTION];
    plain[CONNECTION] = undefined;
    release(plain.#held);
    clearTimeout(plain.#timer);
    connection.owner = this.#owner();
    connection.setReading(false);
    this.#own(connection);
    this[OPENED]();
  }

  [OPENED]() {}

  [CONNECTED]() {
    this.emit("connect");
    this.emit("ready");
  }

  #connected() {
    const { name, port } = this[CONNECTION];
    Object.assign(this, {
      connecting: false,
      remoteAddress: name,
      remotePort: port,
      remoteFamily: isIPv6(name) ? "IPv6" : "IPv4",
    });
    this.#isConnected = true;
    this.#timer?.refresh();
    this[CONNECTION].setReading(true);
    // This may refuse the server's certificate, so nothing is written before it.
    this[CONNECTED]();
    const waiting = this.#whenConnected;
    this.#whenConnected = undefined;
    if (!this.destroyed) waiting?.();
  }

  /** @param {Uint8Array} bytes */
  #receive(bytes) {
    this.#timer?.refresh();
    this.bytesRead += bytes.length;
    if (bytes.length === 0) {
      this.push(null);
      this.read(0);
    } else if (!this.push(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length))) {
      this[CONNECTION]?.setReading(false);
    }
  }

  _read() {
    this[CONNECTION]?.setReading(true);
  }

  /** @type {(bytes: Uint8Array, encoding: string, done: (error?: Error) => void) => void} */
  _write(bytes, encoding, done) {
    this.#failWrite = done;
    if (!this.#isConnected) return void (this.#whenConnected = () => this._write(bytes, encoding, done));
    if (!this[CONNECTION])
      return done(coded("EPIPE", "write EPIPE: this socket's connection now belongs to a TLS socket"));
    this.#timer?.refresh();
    this.bytesWritten += bytes.length;
    this[CONNECTION].write(bytes, () => {
      this.#failWrite = undefined;
      done();
    });
  }

  /** @type {(chunks: { chunk: Buffer }[], done: () => void) => void} */
  _writev(chunks, done) {
    this._write(Buffer.concat(chunks.map(({ chunk }) => chunk)), "buffer", done);
  }

  /** @param {() => void} done */
  _final(done) {
    if (this.connecting) return void (this.#whenConnected = () => this._final(done));
    this[CONNECTION]?.shutdown();
    done();
  }

  /** @type {(error: Error | null, done: (error: Error | null) => void) => void} */
  _destroy(error, done) {
    const failWrite = this.#failWrite;
    const loss = error || this.connecting ? "failed" : this.readableEnded ? "closed by the server" : undefined;
    release(this.#held, this[CONNECTION] && !this.#isHttp ? loss : undefined);
    this.connecting = this.#isConnected = false;
    this.#whenConnected = this.#failWrite = undefined;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this[CONNECTION]?.close();
    this[CONNECTION] = undefined;
    done(error);
    failWrite?.(error ?? coded("ERR_SOCKET_CLOSED", "Socket is closed"));
    nextTick(() => this.emit("close", Boolean(error)));
  }

  /** @type {(milliseconds?: number, listener?: () => void) => this} */
  setTimeout(milliseconds, listener) {
    this.timeout = milliseconds;
    clearTimeout(this.#timer);
    this.#timer =
      milliseconds && this[CONNECTION] ? setTimeout(() => this.emit("timeout"), milliseconds).unref() : undefined;
    if (listener) this[milliseconds ? "once" : "removeListener"]("timeout", listener);
    return this;
  }

  destroySoon() {
    if (this.writableFinished) this.destroy();
    else this.end().once("finish", () => this.destroy());
  }

  resetAndDestroy() {
    return this.destroy();
  }

  /** The host does not show its own end of a connection. */
  address() {
    return {};
  }
}

// The host sets a connection's options, and a job lasts as long as its handler, whatever sockets are open.
for (const name of ["setNoDelay", "setKeepAlive", "ref", "unref"]) {
  /** @this {Socket} */
  Socket.prototype[name] = function () {
    return this;
  };
}
