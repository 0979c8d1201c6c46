// TLS is the host's. A TLS socket asks for it on a new connection, or on that of a plain socket (STARTTLS).

import { Buffer } from "./internal/buffer-class.js";
import { checkServerIdentity, readCertificate } from "./internal/certificate.js";
import { unavailable, unavailableError } from "./internal/errors.js";
import { CONNECTED, CONNECTION, connectArguments, OPENED, Socket, TAKE_OVER } from "./internal/socket.js";
import { env } from "./process.js";

/** @type {(value: any) => string} Takes text, bytes, `{ pem }` or a list of those. */
const pemOf = (value) =>
  [value]
    .flat()
    .map((part) => Buffer.from(part.pem ?? part).toString())
    .join("\n");

const notASocket = () =>
  unavailableError("TLS on a stream that is not a socket", "the node does TLS, on its own connections");

export class SecureContext {
  /** @param {any} [options] */
  constructor({ ca, cert, key, pfx, passphrase } = {}) {
    if (pfx || (passphrase && key && pemOf(key).includes("ENCRYPTED"))) {
      throw unavailableError("An encrypted key for TLS", "give `key` and `cert` as PEM without a passphrase");
    }
    this.context = {
      authorities: (ca && pemOf(ca)) || undefined,
      identity: cert && key ? pemOf([cert, key].flat()) : undefined,
    };
  }
}

export class TLSSocket extends Socket {
  encrypted = true;
  authorized = false;
  /** @type {string | null} */
  authorizationError = null;
  #options;
  #context;
  #isUpgrade;
  /** @type {import("./internal/connection.js").Connection["session"]} */
  #session;

  /**
   * @param {any} [plain]
   * @param {any} [options]
   */
  constructor(plain, options = {}) {
    super(options);
    const verifies = options.rejectUnauthorized ?? env.NODE_TLS_REJECT_UNAUTHORIZED !== "0";
    this.#options = { ...options, rejectUnauthorized: verifies !== false };
    this.#context = (options.secureContext ?? new SecureContext(options)).context;
    this.#isUpgrade = Boolean(plain);
    this.servername = options.servername || false;
    // http2-wrapper, which got imports, reads this while it loads, from a TLS socket on a plain stream.
    this._handle = { _parentWrap: plain };
    if (plain instanceof Socket) this.#upgrade(plain);
    else if (plain) this._write = (/** @type {any[]} */ ...values) => values[2](notASocket());
  }

  /** @param {Socket} plain */
  #upgrade(plain) {
    this.connecting = plain.connecting;
    plain.on("error", (/** @type {Error} */ error) => this.destroy(error));
    plain.on("close", () => this.destroy());
    plain.once("connect", () => this.emit("connect"));
    this.on("close", () => plain.destroy());
    // An empty write ends once the socket is connected and has sent all that came before.
    plain.write("", (/** @type {Error} */ error) =>
      error || this.destroyed || plain.destroyed ? this.destroy(error) : this[TAKE_OVER](plain),
    );
  }

  get #serverName() {
    return this.#options.servername || this.#options.host || this[CONNECTION].name;
  }

  /** The library's own check of the certificate, which takes the place of the check of its names. */
  get #customCheck() {
    const { rejectUnauthorized, checkServerIdentity: check } = this.#options;
    return rejectUnauthorized && check !== checkServerIdentity ? check : undefined;
  }

  [OPENED]() {
    const { rejectUnauthorized, ALPNProtocols } = this.#options;
    this[CONNECTION].startTls({
      ...this.#context,
      serverName: this.#serverName,
      verification: rejectUnauthorized ? (this.#customCheck ? "authority" : "full") : "none",
      alpn: Array.isArray(ALPNProtocols) ? ALPNProtocols.map(String) : [],
    });
  }

  [CONNECTED]() {
    this.#session = this[CONNECTION].session;
    const refusal = this.#customCheck?.(this.#serverName, this.getPeerCertificate());
    if (refusal) return void this.destroy(refusal);
    this.authorized = this.#options.rejectUnauthorized;
    if (!this.authorized) this.authorizationError = "UNABLE_TO_VERIFY_LEAF_SIGNATURE";
    this.alpnProtocol = this.#session?.alpn ?? false;
    if (!this.#isUpgrade) super[CONNECTED]();
    this.emit("secureConnect");
    this.emit("secure");
  }

  /** It is empty under the `http` grant, where the node makes the real connection later. */
  getPeerCertificate() {
    return this.#session ? readCertificate(this.#session.certificate) : {};
  }

  getProtocol() {
    return this.#session?.version ?? null;
  }

  getCipher() {
    const name = this.#session?.cipher.replace("TLS13_", "TLS_");
    return name && { name, standardName: name, version: this.getProtocol() };
  }

  getSession() {}

  isSessionReused() {
    return false;
  }

  disableRenegotiation() {}
}

/** @param {any[]} values */
export function connect(...values) {
  const [options, listener] = connectArguments(values);
  if (options.socket && !(options.socket instanceof Socket)) throw notASocket();
  const socket = new TLSSocket(options.socket, options).setTimeout(options.timeout);
  if (listener) socket.once("secureConnect", listener);
  return options.socket ? socket : socket.connect(options);
}

/** @param {object} [options] */
export const createSecureContext = (options) => new SecureContext(options);
export { checkServerIdentity };
export const { Server, createServer } = unavailable("tls", "it cannot listen for connections");
export const [DEFAULT_MIN_VERSION, DEFAULT_MAX_VERSION, DEFAULT_CIPHERS] = ["TLSv1.2", "TLSv1.3", "DEFAULT"];
/** @type {string[]} The node keeps its authorities to itself. */
export const rootCertificates = [];

export default {
  SecureContext, TLSSocket, connect, createSecureContext, checkServerIdentity, Server, createServer,
  DEFAULT_MIN_VERSION, DEFAULT_MAX_VERSION, DEFAULT_CIPHERS, rootCertificates,
};
