// dns/promises.js with callbacks.

import * as codes from "unenv/node/internal/dns/constants";

import promises, { queries } from "./dns/promises.js";
import { nextTick } from "./process.js";

/** @type {(query: (...values: any[]) => Promise<any>, spread?: (result: any) => unknown[]) => (...values: any[]) => void} */
function withCallback(query, spread = (/** @type {unknown} */ result) => [result]) {
  /** @param {any[]} values */
  const call = (...values) => {
    const done = values.pop();
    query(...values).then(
      (result) => nextTick(done, null, ...spread(result)),
      (error) => nextTick(done, error),
    );
  };
  return Object.assign(call, { [Symbol.for("nodejs.util.promisify.custom")]: query });
}

const methods = Object.fromEntries(Object.entries(queries).map(([name, query]) => [name, withCallback(query)]));

export class Resolver extends promises.Resolver {}
Object.assign(Resolver.prototype, methods);

export const lookup = withCallback(promises.lookup, (found) =>
  Array.isArray(found) ? [found] : [found.address, found.family],
);
export const lookupService = withCallback(promises.lookupService);
export const {
  resolve, resolve4, resolve6, resolveAny, resolveCname, resolveMx, resolveNs, resolveSrv, resolveTxt, reverse,
} = methods;
export const { getServers, setServers, setDefaultResultOrder, getDefaultResultOrder } = promises;
export * from "unenv/node/internal/dns/constants";
export { promises };

export default { ...codes, ...promises, ...methods, lookup, lookupService, Resolver, promises };
