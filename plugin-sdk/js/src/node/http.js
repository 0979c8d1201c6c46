// Node's HTTP client, on `net`. Under the `http` grant its connections end in the node, which checks each request.

import { METHODS, STATUS_CODES } from "unenv/node/internal/http/constants";

import { unavailable } from "./internal/errors.js";
import { Agent } from "./internal/http-agent.js";
import { IncomingMessage } from "./internal/http-incoming.js";
import { OutgoingMessage, validateHeaderName, validateHeaderValue } from "./internal/http-outgoing.js";
import { MAX_HEAD_SIZE } from "./internal/http-parser.js";
import { ClientRequest, requestArguments } from "./internal/http-request.js";

export const globalAgent = new Agent({ keepAlive: true });

/** @param {any[]} values */
export function request(...values) {
  const [options, listener] = requestArguments(values);
  return new ClientRequest({ _defaultAgent: http.globalAgent, ...options }, listener);
}

/** @param {any[]} values */
export const get = (...values) => request(...values).end();

export {
  Agent, ClientRequest, IncomingMessage, OutgoingMessage, METHODS, STATUS_CODES, validateHeaderName,
  validateHeaderValue,
};
export const maxHeaderSize = MAX_HEAD_SIZE;
export const { Server, ServerResponse, createServer } = unavailable("http", "it cannot listen for connections");

const http = {
  Agent, ClientRequest, IncomingMessage, OutgoingMessage, METHODS, STATUS_CODES, validateHeaderName,
  validateHeaderValue, globalAgent, request, get, maxHeaderSize, Server, ServerResponse, createServer,
};
export default http;
