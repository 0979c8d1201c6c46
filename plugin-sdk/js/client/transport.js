// Requests to a node over kept connections, with a time limit and retries.

import http from "node:http";
import https from "node:https";
import { urlToHttpOptions } from "node:url";

import { onAbort, sleep } from "./abort.js";
import { Conflict, NotFound, Refused, ThalloError, Unauthorized } from "./errors.js";
import { Unavailable, UnexpectedAnswer, Unreachable } from "./errors.js";
import { LONGEST_RETRY_MS } from "./settings.js";

/**
 * @template T
 * @typedef {object} Request
 * @property {string} method
 * @property {string} path Percent-encoded, since it is sent as it is.
 * @property {(text: string) => T | undefined} read Gives `undefined` for an answer that has the wrong shape.
 * @property {(text: string) => T | undefined} [readConflict] The same for the status 409. If it gives a value, that is
 *   the answer, and otherwise the request has failed.
 * @property {string} [body]
 * @property {string} [idempotencyKey]
 * @property {AbortSignal} [signal]
 * @property {number} [wait] The milliseconds for which the node is asked to hold its answer back.
 * @property {boolean} [stream] Whether the answer is a `Readable` of server-sent events.
 * @property {(failure: ThalloError) => T | void | Promise<T | void>} [beforeRetry] If it gives a value, that is the
 *   answer, and nothing more is sent.
 */

/** The node closes a connection that is idle for 75 seconds, and a load balancer often at 60. */
const LONGEST_IDLE_MS = 30_000;
const FIRST_PAUSE_MS = 25;
const LONGEST_PAUSE_MS = 1000;

/** @type {Record<string, typeof ThalloError>} */
const ERRORS = {
  invalid: Refused,
  too_large: Refused,
  unauthorized: Unauthorized,
  forbidden: Unauthorized,
  not_found: NotFound,
  conflict: Conflict,
  too_slow: Unavailable,
  unreadable: Unavailable,
  internal: ThalloError,
  not_ready: Unavailable,
  busy: Unavailable,
  store_refused: Unavailable,
  store_unavailable: Unavailable,
};
/** What a proxy answers, in its own words. */
const PROXY_ERRORS = new Map([
  [401, Unauthorized],
  [403, Unauthorized],
  [408, Unreachable],
  [413, Refused],
  [429, Unavailable],
  [502, Unreachable],
  [503, Unreachable],
  [504, Unreachable],
]);

/**
 * Whether the same request may fare better soon.
 * @param {unknown} error
 */
export function isTransient(error) {
  if (error instanceof Unavailable) return error.code !== "unreadable" && error.code !== "store_refused";
  return error instanceof Unreachable;
}

export class Transport {
  #isSecure;
  #target;
  #prefix;
  /** @type {Record<string, string>} */
  #headers;
  #retryFor;

  /** @param {import("./settings.js").Settings} settings */
  constructor({ url, token, timeout, retryFor, tls }) {
    this.#isSecure = url.protocol === "https:";
    const keeping = { keepAlive: true, timeout: LONGEST_IDLE_MS };
    const agent = this.#isSecure ? new https.Agent({ ...tls, ...keeping }) : new http.Agent(keeping);
    const { protocol, hostname, port } = urlToHttpOptions(url);
    this.#target = { agent, protocol, hostname, port };
    this.#prefix = url.pathname.replace(/\/+$/, "");
    this.#headers = token ? { authorization: `Bearer ${token}` } : {};
    this.#retryFor = retryFor;
    this.url = url.origin + this.#prefix;
    this.timeout = timeout;
  }

  /**
   * Sends the request until it is answered, or the time for retries has run out.
   * @template T
   * @param {Request<T>} request
   * @returns {Promise<T>}
   */
  async send(request) {
    const start = performance.now();
    let giveUpAt = Infinity;
    let mayHaveActed = false;
    // The first retry is at once, since a kept connection that was closed meanwhile is the usual cause.
    for (let pause = 0; ; pause = Math.min(Math.max(pause * 2, FIRST_PAUSE_MS), LONGEST_PAUSE_MS)) {
      let failure;
      try {
        return await this.#exchange(request);
      } catch (error) {
        if (!(error instanceof ThalloError) || error === request.signal?.reason) throw error;
        mayHaveActed = error.mayHaveActed ||= mayHaveActed;
        failure = error;
      }
      giveUpAt = Math.min(giveUpAt, performance.now() + this.#retryFor, start + LONGEST_RETRY_MS);
      const left = giveUpAt - performance.now();
      if (!isTransient(failure) || left <= 0) throw failure;
      await sleep(Math.min(pause * (0.5 + Math.random() / 2), left), request.signal);
      // A process that was suspended meanwhile, as a serverless one may be, must not send a key that is forgotten.
      if (performance.now() > start + LONGEST_RETRY_MS + LONGEST_PAUSE_MS) throw failure;
      const answer = await request.beforeRetry?.(failure);
      if (answer !== undefined) return answer;
    }
  }

  close() {
    this.#target.agent.destroy();
  }

  /**
   * @template T
   * @param {Request<T>} request
   * @returns {Promise<T>}
   */
  #exchange(request) {
    return new Promise((resolve, reject) => {
      const { signal, wait = 0 } = request;
      signal?.throwIfAborted();
      const outgoing = this.#open(request);
      const isChange = request.method !== "GET";
      // Until the socket has connected, no byte of the request has left. With TLS, the server must be trusted too.
      let mayHaveActed = false;
      outgoing.once("socket", (socket) => {
        if (outgoing.reusedSocket) mayHaveActed = isChange;
        else socket.once(this.#isSecure ? "secureConnect" : "connect", () => (mayHaveActed = isChange));
      });
      let isSettled = false;
      const settle = () => {
        isSettled = true;
        clearTimeout(timer);
        unlink?.();
      };
      /** @param {unknown} error */
      const fail = (error) => {
        if (isSettled) return;
        settle();
        reject(error);
        outgoing.destroy();
      };
      const giveUp = () => {
        const message = `Thallo at ${this.url} did not answer within ${this.timeout} ms`;
        fail(new Unreachable(message, { mayHaveActed, mayStillAct: mayHaveActed }));
      };
      // If this process was too busy to read an answer that came in time, it gets to read it first.
      const timer = setTimeout(() => setImmediate(giveUp), this.timeout + wait);
      const unlink = onAbort(signal, fail);
      /** @param {Error} cause */
      const broken = (cause) => fail(this.#connectionError(cause, mayHaveActed));

      outgoing.on("error", broken).once("response", (response) => {
        const status = response.statusCode ?? 0;
        response.on("error", broken);
        if (request.stream && status === 200 && response.headers["content-type"]?.startsWith("text/event-stream")) {
          settle();
          return resolve(/** @type {T} */ (response));
        }
        let text = "";
        response.setEncoding("utf8").on("data", (part) => (text += part));
        response.once("end", () => {
          settle();
          const read = { 200: request.read, 202: request.read, 409: request.readConflict }[status];
          const answer = read && readOrNothing(read, text);
          if (answer === undefined) reject(this.#answerError(status, text, isChange));
          else resolve(answer);
        });
      });
    });
  }

  /** @param {Request<unknown>} request */
  #open({ method, path, idempotencyKey, body }) {
    const headers = { ...this.#headers };
    if (idempotencyKey) headers["idempotency-key"] = idempotencyKey;
    if (body) headers["content-type"] = "application/json";
    return http.request({ ...this.#target, method, path: this.#prefix + path, headers }).end(body);
  }

  /**
   * @param {Error & { code?: string }} cause
   * @param {boolean} mayHaveActed
   */
  #connectionError(cause, mayHaveActed) {
    if (cause.code?.startsWith("HPE_")) {
      return new UnexpectedAnswer(`${this.url} does not answer in HTTP, so it is not Thallo's API`, { mayHaveActed });
    }
    // When a name has several addresses, the error has a code and no message.
    const why = cause.message.trim() || cause.code;
    return new Unreachable(`cannot reach Thallo at ${this.url}: ${why}`, { cause, mayHaveActed });
  }

  /**
   * @param {number} status
   * @param {string} text
   * @param {boolean} isChange
   */
  #answerError(status, text, isChange) {
    const { code, message } = readOrNothing(JSON.parse, text)?.error ?? {};
    if (Object.hasOwn(ERRORS, code) && typeof message === "string") {
      const mayHaveActed = isChange && (code === "internal" || code.startsWith("store_"));
      // The node has the same code for a path that it lacks as for a job or a schedule that it lacks.
      const isWrongPath = code === "not_found" && !/\b(job|schedule)\b/.test(message);
      if (!isWrongPath) return new ERRORS[code](message, { code, mayHaveActed });
    }
    const Class = PROXY_ERRORS.get(status) ?? UnexpectedAnswer;
    // Any other body is left out, since some servers echo the request's headers, and so the token.
    const quoted = `${status} ${code === "not_found" ? "no such route" : (http.STATUS_CODES[status] ?? "Unknown")}`;
    const mayHaveActed = isChange && (status < 300 || status >= 500);
    const details = { mayHaveActed, mayStillAct: isChange && status === 504 };
    return new Class(`the answer from ${this.url} is not that of Thallo's API: ${quoted}`, details);
  }
}

/**
 * @template T
 * @param {(text: string) => T} read
 * @param {string} text
 */
export function readOrNothing(read, text) {
  try {
    return read(text);
  } catch {
    return undefined;
  }
}
