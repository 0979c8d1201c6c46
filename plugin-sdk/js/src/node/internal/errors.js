// Errors as Node makes them: libraries tell them apart by `code`.

/**
 * @param {string} code
 * @param {string} message
 * @param {ErrorConstructor} [Kind]
 */
export function coded(code, message, Kind = Error) {
  return Object.assign(new Kind(message), { code });
}

/**
 * @param {string} name
 * @param {string} expected Such as "of type string".
 * @param {unknown} value
 */
export function invalidType(name, expected, value) {
  const received = value === null || value === undefined ? value : `type ${typeof value}`;
  return coded("ERR_INVALID_ARG_TYPE", `The "${name}" argument must be ${expected}. Received ${received}`, TypeError);
}

/**
 * @param {string} name
 * @param {unknown} value
 * @param {number} min
 * @param {number} max
 */
export function checkInteger(name, value, min, max) {
  if (typeof value !== "number") throw invalidType(name, "of type number", value);
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  const message = `The value of "${name}" is out of range. It must be >= ${min} && <= ${max}. Received ${value}`;
  throw coded("ERR_OUT_OF_RANGE", message, RangeError);
}

/** @param {AbortSignal} signal */
export function abortError(signal) {
  const error = new Error("The operation was aborted", { cause: signal.reason });
  return Object.assign(error, { name: "AbortError", code: "ABORT_ERR" });
}

/**
 * @param {string} what Such as "child_process.spawn".
 * @param {string} reason
 */
export function unavailableError(what, reason) {
  return coded("ERR_FEATURE_UNAVAILABLE_ON_PLATFORM", `${what} does not work in a plugin: ${reason}`);
}

/**
 * Stands for functions and classes that libraries import, and may extend, but seldom use. Each throws when it is called.
 * @param {string} module
 * @param {string} reason
 * @returns {Record<string, any>}
 */
export function unavailable(module, reason) {
  /** @param {string} name */
  const refusal = (name) =>
    function () {
      throw unavailableError(`${module}.${name}`, reason);
    };
  return new Proxy({}, { get: (_, name) => refusal(String(name)) });
}
