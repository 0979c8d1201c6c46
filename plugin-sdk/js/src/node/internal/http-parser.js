// Reads one HTTP/1.1 response from the chunks of a socket.

import { Buffer } from "./buffer-class.js";
import { coded } from "./errors.js";

/** Larger than Node's 16 KiB, since the node has its own limit. */
export const MAX_HEAD_SIZE = 256 * 1024;

/** @typedef {{ version: string, status: number, reason: string, fields: string[] }} Head */

/**
 * @typedef {object} Listener
 * @property {(head: Head) => "body" | "none" | "another head" | "stop"} head Says what follows the head.
 * @property {(bytes: Buffer) => void} body
 * @property {(trailers: string[]) => void} end
 */

/** @type {(code: string, reason: string) => Error} */
const parseError = (code, reason) => Object.assign(coded(code, `Parse Error: ${reason}`), { reason });

/** @type {(fields: string[], name: string) => string} All the values of a header, in lower case. */
export function fieldValue(fields, name) {
  return fields
    .filter((_, at) => at % 2 === 1 && fields[at - 1].toLowerCase() === name)
    .join(",")
    .toLowerCase();
}

export class ResponseParser {
  /** @type {"status" | "fields" | "length" | "until close" | "chunk size" | "chunk" | "chunk end" | "trailers" | "done"} */
  state = "status";
  /** @type {Buffer} What has come and is not used yet. */
  rest = Buffer.alloc(0);
  /** @type {Head} */
  #head = { version: "", status: 0, reason: "", fields: [] };
  /** @type {string[]} */
  #trailers = [];
  #headSize = 0;
  #remaining = 0;
  #listener;

  /** @param {Listener} listener */
  constructor(listener) {
    this.#listener = listener;
  }

  /**
   * Gives the error if the response is malformed. What a listener throws passes through.
   * @param {Buffer} chunk
   * @returns {Error | undefined}
   */
  push(chunk) {
    this.rest = this.rest.length > 0 ? Buffer.concat([this.rest, chunk]) : chunk;
    while (this.rest.length > 0 && this.state !== "done") {
      if (this.state === "length" || this.state === "chunk" || this.state === "until close") {
        this.#readBody();
        continue;
      }
      const end = this.rest.indexOf(0x0a);
      if (this.#headSize + (end < 0 ? this.rest.length : end) > MAX_HEAD_SIZE)
        return parseError("HPE_HEADER_OVERFLOW", "Header overflow");
      if (end < 0) break;
      const line = this.rest.toString("latin1", 0, this.rest[end - 1] === 0x0d ? end - 1 : end);
      this.rest = this.rest.subarray(end + 1);
      this.#headSize += end + 1;
      const error = this.#readLine(line);
      if (error) return error;
    }
    return undefined;
  }

  /** The server has closed the connection, which is how a body without a length ends. */
  finish() {
    if (this.state === "until close") this.#end();
  }

  #readBody() {
    const bytes = this.rest.subarray(0, this.#remaining);
    this.rest = this.rest.subarray(bytes.length);
    this.#remaining -= bytes.length;
    this.#headSize = 0;
    this.#listener.body(bytes);
    if (this.#remaining > 0) return;
    if (this.state === "chunk") this.state = "chunk end";
    else if (this.state === "length") this.#end();
  }

  /**
   * @param {string} line
   * @returns {Error | void}
   */
  #readLine(line) {
    if (this.state === "status") {
      const [, version, status, reason = ""] = /^HTTP\/(1\.[01]) (\d{3})(?: (.*))?$/s.exec(line) ?? [];
      if (!version) return parseError("HPE_INVALID_CONSTANT", "Expected HTTP/");
      this.#head = { version, status: Number(status), reason, fields: [] };
      this.state = "fields";
    } else if (this.state === "chunk size") {
      if (!/^[\da-f]{1,12}\s*(;|$)/i.test(line))
        return parseError("HPE_INVALID_CHUNK_SIZE", "Invalid character in chunk size");
      this.#remaining = parseInt(line, 16);
      this.state = this.#remaining > 0 ? "chunk" : "trailers";
    } else if (this.state === "chunk end") {
      if (line) return parseError("HPE_STRICT", "Expected LF after chunk data");
      this.state = "chunk size";
    } else if (line) {
      const colon = line.indexOf(":");
      if (colon < 1) return parseError("HPE_INVALID_HEADER_TOKEN", "Invalid header token");
      (this.state === "fields" ? this.#head.fields : this.#trailers).push(
        line.slice(0, colon),
        line.slice(colon + 1).trim(),
      );
    } else {
      return this.state === "fields" ? this.#startBody() : this.#end();
    }
  }

  /** @returns {Error | void} */
  #startBody() {
    const length = fieldValue(this.#head.fields, "content-length");
    if (!/^\d*$/.test(length)) return parseError("HPE_INVALID_CONTENT_LENGTH", "Invalid character in Content-Length");
    const isChunked = fieldValue(this.#head.fields, "transfer-encoding").endsWith("chunked");
    this.#remaining = length ? Number(length) : Infinity;
    this.state = isChunked ? "chunk size" : length ? "length" : "until close";
    const next = this.#listener.head(this.#head);
    if (next === "another head") this.state = "status";
    else if (next === "stop") this.state = "done";
    else if (next === "none" || (!isChunked && this.#remaining === 0)) this.#end();
  }

  #end() {
    this.state = "done";
    this.#listener.end(this.#trailers);
  }
}
