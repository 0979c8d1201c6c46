/**
 * Adds globals as the platform's own are: a library may replace them, and `Object.keys` does not list them.
 * @param {Record<string, unknown>} values
 */
export function defineGlobals(values) {
  for (const [name, value] of Object.entries(values)) {
    Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  }
}

/**
 * Adds classes as globals, each with the tag that libraries know its instances by.
 * @param {Record<string, Function>} classes
 */
export function defineClasses(classes) {
  for (const [name, { prototype }] of Object.entries(classes)) {
    Object.defineProperty(prototype, Symbol.toStringTag, { value: name, configurable: true });
  }
  defineGlobals(classes);
}
