// Which file stands for each of Node's modules. The build asks this; no plugin contains it.

import { fileURLToPath } from "node:url";

/** Each has a file of its own name in this folder. */
const MODULES = `assert assert/strict async_hooks buffer child_process cluster console constants crypto dgram
  diagnostics_channel dns dns/promises domain events fs fs/promises http http2 https inspector module net os path
  perf_hooks process punycode querystring readline stream stream/consumers stream/promises stream/web string_decoder
  timers timers/promises tls tty url util util/types v8 vm worker_threads zlib`.split(/\s+/);

const FILES = new Map([
  ...MODULES.map((name) => /** @type {const} */ ([name, name])),
  ["path/posix", "path"],
  ["readline/promises", "readline"],
  ["sys", "util"],
]);

/**
 * Gives the file for `node:fs`, `fs` or `fs/`. The last form asks for npm's copy of a module, as readable-stream does.
 * @param {string} specifier
 */
export function locate(specifier) {
  // The Brotli decoder of zlib.js has its dictionary in two forms. The one that it picks for Node would add 8 MB.
  if (specifier === "#dictionary-data")
    return fileURLToPath(new URL("dec/dictionary-browser.js", import.meta.resolve("brotli")));
  const file = FILES.get(specifier.replace(/^node:|\/$/g, ""));
  return file && fileURLToPath(new URL(`${file}.js`, import.meta.url));
}
