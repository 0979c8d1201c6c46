// Libraries can import this module, but not use it.

import * as numbers from "unenv/node/internal/http2/constants";

import { unavailable } from "./internal/errors.js";

export const {
  Http2ServerRequest, Http2ServerResponse, connect, createSecureServer, createServer, getDefaultSettings,
} = unavailable("http2", "use fetch or node:https");
export const constants = { ...numbers };
export const sensitiveHeaders = Symbol("nodejs.http2.sensitiveHeaders");

export default {
  Http2ServerRequest, Http2ServerResponse, connect, createSecureServer, createServer, getDefaultSettings, constants,
  sensitiveHeaders,
};
