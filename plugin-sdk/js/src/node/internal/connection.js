// One of the host's streams, on the event loop. A socket owns it, and hands it to a TLS socket at STARTTLS.

import { host } from "../../host.js";
import { watch } from "../../loop.js";
import { bindContext } from "./context.js";

const READ_SIZE = 64 * 1024;
/** The most that the host takes at once. */
const WRITE_SIZE = 256 * 1024;
const GOODBYE_WAIT_NS = 20_000_000n;

/** @type {Record<string, [string, number]>} Node's code and errno for each of the host's errors. */
const CODES = {
  denied: ["EACCES", -13],
  invalid: ["EINVAL", -22],
  "too-large": ["EMSGSIZE", -90],
  "unknown-host": ["ENOTFOUND", -3008],
  refused: ["ECONNREFUSED", -111],
  "timed-out": ["ETIMEDOUT", -110],
  tls: ["EPROTO", -71],
  reset: ["ECONNRESET", -104],
  closed: ["EPIPE", -32],
};

/** @param {string} message */
function certificateCode(message) {
  if (/expired/i.test(message)) return "CERT_HAS_EXPIRED";
  return /not ?valid ?for ?name/i.test(message) ? "ERR_TLS_CERT_ALTNAME_INVALID" : "UNABLE_TO_VERIFY_LEAF_SIGNATURE";
}

/**
 * @typedef {object} Owner
 * @property {() => void} connected Also after a TLS handshake.
 * @property {(bytes: Uint8Array) => void} received No bytes is the end.
 * @property {(error: Error) => void} failed
 */

export class Connection {
  #id = 0;
  /** @type {ReturnType<typeof watch> | undefined} */
  #watcher;
  #wantsBytes = false;
  /** @type {{ bytes: Uint8Array, done: () => void } | undefined} */
  #writing;
  #isConnected = false;
  #awaitsReply = false;

  /**
   * @param {string} name
   * @param {number} port
   * @param {Owner} owner
   */
  constructor(name, port, owner) {
    this.name = name;
    this.port = port;
    this.owner = owner;
  }

  /** Whether a library seems to be waiting for the server. */
  get isBusy() {
    return !this.#isConnected || this.#awaitsReply;
  }

  /** A client's last command may be a goodbye, which the server answers by closing. This drops what it reads. */
  closesSoon() {
    if (!this.#isConnected) return false;
    host.poll.wait([{ id: this.#id, readable: true, writable: false }], GOODBYE_WAIT_NS);
    return this.#call("read", () => host.streams.read(this.#id, 1))?.length === 0;
  }

  get session() {
    return this.#watcher && host.streams.session(this.#id);
  }

  open() {
    this.#id = this.#call("connect", () => host.streams.connect(this.name, this.port)) ?? 0;
    if (this.#id) this.#watcher = watch(this.#id, bindContext(this.#onReady.bind(this)));
    this.#update();
  }

  /** @param {Parameters<typeof host.streams.startTls>[1]} options */
  startTls(options) {
    this.#isConnected = false;
    if (this.#watcher) this.#call("connect", () => host.streams.startTls(this.#id, options));
    this.#update();
  }

  /** @param {boolean} wantsBytes */
  setReading(wantsBytes) {
    this.#wantsBytes = wantsBytes;
    this.#update();
  }

  /** @type {(bytes: Uint8Array, done: () => void) => void} */
  write(bytes, done) {
    this.#writing = { bytes, done };
    this.#flush();
    this.#update();
  }

  shutdown() {
    if (this.#watcher) host.streams.shutdown(this.#id);
  }

  close() {
    if (!this.#watcher) return;
    this.#watcher.close();
    this.#watcher = undefined;
    host.streams.close(this.#id);
  }

  #update() {
    if (!this.#watcher) return;
    this.#watcher.readable = this.#isConnected && this.#wantsBytes;
    this.#watcher.writable = !this.#isConnected || this.#writing !== undefined;
  }

  /** @param {{ readable: boolean, writable: boolean }} events */
  #onReady({ readable, writable }) {
    try {
      if (!this.#isConnected) {
        this.#isConnected = this.#call("connect", () => host.streams.isConnected(this.#id)) ?? false;
        if (this.#isConnected) this.owner.connected();
        return;
      }
      // Reading comes first, since a server may answer and close without taking the whole request.
      if (readable && this.#wantsBytes) this.#read();
      else if (writable) this.#flush();
    } finally {
      this.#update();
    }
  }

  #read() {
    const bytes = this.#call("read", () => host.streams.read(this.#id, READ_SIZE));
    if (!bytes) return;
    this.#awaitsReply = false;
    if (bytes.length === 0) this.#wantsBytes = false;
    this.owner.received(bytes);
  }

  #flush() {
    while (this.#writing && this.#watcher && this.#isConnected) {
      const { bytes, done } = this.#writing;
      if (bytes.length === 0) {
        this.#writing = undefined;
        return done();
      }
      this.#awaitsReply = true;
      const taken = this.#call("write", () => host.streams.write(this.#id, bytes.subarray(0, WRITE_SIZE)));
      if (!taken) return;
      this.#writing.bytes = bytes.subarray(taken);
    }
  }

  /**
   * Gives nothing if the host refuses, and the owner then has the error.
   * @template T
   * @param {string} syscall
   * @param {() => T} call
   */
  #call(syscall, call) {
    try {
      return call();
    } catch (error) {
      const { payload } = /** @type {{ payload?: { kind: string, message: string } }} */ (error);
      if (!payload) throw error;
      this.close();
      this.owner.failed(this.#nodeError(syscall, payload.kind, payload.message));
      return undefined;
    }
  }

  /** @type {(syscall: string, kind: string, message: string) => Error} */
  #nodeError(syscall, kind, message) {
    const { name, port } = this;
    if (kind === "certificate")
      return Object.assign(new Error(message), { code: certificateCode(message), host: name });
    const [code, errno] = CODES[kind];
    // Under the `http` grant, a failure to connect shows only when the reply is read.
    const step = { "unknown-host": "getaddrinfo", refused: "connect" }[kind] ?? syscall;
    const error = new Error(`${step} ${code} ${name}:${port}: ${message}`);
    return Object.assign(error, { errno, code, syscall: step, address: name, hostname: name, port });
  }
}
