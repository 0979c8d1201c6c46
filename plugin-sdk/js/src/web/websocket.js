// The global `WebSocket`, which is that of the package ws. Most plugins that mention it never use it, so it loads
// when it is first read.

import { defineGlobals } from "./define.js";

Object.defineProperty(globalThis, "WebSocket", {
  configurable: true,
  get() {
    const { WebSocket } = require("ws");
    defineGlobals({ WebSocket });
    return WebSocket;
  },
  set(WebSocket) {
    defineGlobals({ WebSocket });
  },
});
