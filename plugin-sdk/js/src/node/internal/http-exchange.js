// One request's use of a socket: reads the response, and then frees the socket or closes it.

import { nextTick } from "../process.js";
import { coded } from "./errors.js";
import { IncomingMessage, joinedHeaders } from "./http-incoming.js";
import { fieldValue, ResponseParser } from "./http-parser.js";

export const hangUpError = () => coded("ECONNRESET", "socket hang up");

export class Exchange {
  #request;
  #socket;
  #closed;
  #hasFailed = false;
  #isOver = false;
  #keepsAlive = false;
  #parser = new ResponseParser({
    head: (head) => this.#onHead(head),
    body: (bytes) => void (this.#request.res.push(bytes) || this.#socket.pause()),
    end: (trailers) => this.#onEnd(trailers),
  });
  /** @type {Record<string, (value: any) => void>} */
  #listeners = {
    data: (chunk) => {
      const error = this.#parser.push(chunk);
      if (error) this.#socket.destroy(error);
    },
    end: () => {
      this.#parser.finish();
      this.#socket.destroy();
    },
    error: (error) => this.#fail(error),
    close: () => this.#onClose(),
    timeout: () => {
      this.#request.emit("timeout");
      this.#request.res?.emit("timeout");
    },
  };

  /**
   * @param {any} request
   * @param {any} socket
   * @param {() => void} closed Called last of all.
   */
  constructor(request, socket, closed) {
    this.#request = request;
    this.#socket = socket;
    this.#closed = closed;
    for (const [name, listener] of Object.entries(this.#listeners)) socket.on(name, listener);
    socket.resume();
  }

  /** @param {Error | null} error */
  abort(error) {
    if (this.#isOver) return;
    this.#parser.state = "done";
    this.#socket.destroy(error);
  }

  /** @param {Error} error */
  #fail(error) {
    const hasFailed = this.#hasFailed;
    this.#hasFailed = true;
    if (!hasFailed) this.#request.emit("error", error);
  }

  #detach() {
    this.#isOver = true;
    this.#socket._httpMessage = null;
    for (const [name, listener] of Object.entries(this.#listeners)) this.#socket.removeListener(name, listener);
  }

  /** @type {import("./http-parser.js").Listener["head"]} */
  #onHead({ version, status, reason, fields }) {
    const request = this.#request;
    const head = {
      httpVersion: version,
      httpVersionMajor: 1,
      httpVersionMinor: Number(version[2]),
      statusCode: status,
      statusMessage: reason,
      headers: joinedHeaders(fields),
      rawHeaders: fields,
    };
    if (status < 200 && status !== 101) {
      if (status === 100) request.emit("continue");
      request.emit("information", head);
      return "another head";
    }
    const response = (request.res = Object.assign(new IncomingMessage(this.#socket), head, { req: request }));
    if (status === 101 || request.method === "CONNECT") return this.#handOver(status === 101 ? "upgrade" : "connect");
    const hasBody = request.method !== "HEAD" && status !== 204 && status !== 304;
    const connection = fieldValue(fields, "connection");
    const isKeptByServer = version === "1.1" ? !connection.includes("close") : connection.includes("keep-alive");
    this.#keepsAlive = request.shouldKeepAlive && isKeptByServer && !(hasBody && this.#parser.state === "until close");
    response.on("end", () => this.#release());
    if (!request.emit("response", response)) response.resume();
    if (request.destroyed) return "stop";
    return hasBody ? "body" : "none";
  }

  /**
   * The connection now speaks another protocol, and belongs to whoever listens for it.
   * @param {string} event
   * @returns {"stop"}
   */
  #handOver(event) {
    const [request, socket] = [this.#request, this.#socket];
    this.#detach();
    request.res.complete = true;
    socket.emit("agentRemove");
    socket.readableFlowing = null;
    if (!request.emit(event, request.res, socket, this.#parser.rest)) socket.destroy();
    this.#closed();
    return "stop";
  }

  /** @param {string[]} trailers */
  #onEnd(trailers) {
    Object.assign(this.#request.res, { complete: true, rawTrailers: trailers, trailers: joinedHeaders(trailers) }).push(
      null,
    );
    this.#socket.resume();
  }

  /** The response has been read to its end. */
  #release() {
    const [request, socket] = [this.#request, this.#socket];
    if (this.#isOver) return;
    if (!this.#keepsAlive || this.#parser.rest.length > 0 || !request.agent) return void socket.destroy();
    if (!request.writableFinished) return void request.once("finish", () => this.#release());
    this.#detach();
    request.destroyed = true;
    nextTick(() => {
      this.#closed();
      socket.emit("free");
    });
  }

  #onClose() {
    const response = this.#request.res;
    this.#detach();
    try {
      if (!response) this.#fail(hangUpError());
      else if (!response.complete) response.destroy(coded("ECONNRESET", "aborted"));
    } finally {
      this.#closed();
    }
  }
}
