// The build bundles every module, so none can be loaded by name later.

import { coded, unavailable } from "./internal/errors.js";

export const builtinModules = `assert async_hooks buffer child_process cluster console constants crypto dgram
  diagnostics_channel dns domain events fs http http2 https inspector module net os path perf_hooks process punycode
  querystring readline stream string_decoder timers tls tty url util v8 vm worker_threads zlib`.split(/\s+/);

/** @param {string} name */
export const isBuiltin = (name) => builtinModules.includes(name.replace(/^node:/, "").split("/")[0]);

export function createRequire() {
  /** @param {string} name */
  const require = (name) => {
    throw coded(
      "MODULE_NOT_FOUND",
      `Cannot find module '${name}': a plugin has only the modules that it imports by name`,
    );
  };
  return Object.assign(require, { resolve: require, cache: {}, extensions: {} });
}

export const { Module, register } = unavailable("module", "the build has bundled every module");

export default Object.assign(Module, { Module, builtinModules, isBuiltin, createRequire, register });
