// The `require` that a module calls when the build could not see the name.

import { defineGlobals } from "./web/define.js";

/** @type {Map<string, () => unknown>} The build adds the dependencies that a package may ask for in this way. */
export const named = new Map();

/** @param {string} name */
function find(name) {
  const load = named.get(name);
  if (load) return load;
  const message = `Cannot find module '${name}': a plugin has only the modules that it imports by name`;
  throw Object.assign(new Error(message), { code: "MODULE_NOT_FOUND" });
}

/** @param {string} name */
function resolve(name) {
  if (!name.startsWith(".")) find(name);
  return name;
}

defineGlobals({ require: Object.assign((/** @type {string} */ name) => find(name)(), { resolve, cache: {} }) });
