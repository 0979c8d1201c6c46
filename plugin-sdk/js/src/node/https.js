// `http`, on `tls`.

import { unavailable } from "./internal/errors.js";
import { Agent as HttpAgent } from "./internal/http-agent.js";
import { ClientRequest, requestArguments } from "./internal/http-request.js";
import { connect } from "./tls.js";

/** Requests that differ in one of these must not share a connection. */
const TLS_OPTIONS = ["ca", "cert", "key", "rejectUnauthorized", "servername"];

export class Agent extends HttpAgent {
  /** @param {object} [options] */
  constructor(options) {
    super(options);
    this.defaultPort = 443;
    this.protocol = "https:";
  }

  /** @param {object} options */
  createConnection(options) {
    return connect(options);
  }

  /** @param {any} options */
  getName(options = {}) {
    return [super.getName(options), ...TLS_OPTIONS.map((name) => options[name])].join(":");
  }
}

export const globalAgent = new Agent({ keepAlive: true });

/** @param {any[]} values */
export function request(...values) {
  const [options, listener] = requestArguments(values);
  return new ClientRequest({ ...options, _defaultAgent: https.globalAgent }, listener);
}

/** @param {any[]} values */
export const get = (...values) => request(...values).end();

export const { Server, createServer } = unavailable("https", "it cannot listen for connections");

const https = { Agent, globalAgent, request, get, Server, createServer };
export default https;
