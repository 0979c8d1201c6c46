// A plugin has no resolver: the node resolves a name when it connects. So a name's address is the name itself.

import { isIP } from "../internal/addresses.js";
import { unavailableError } from "../internal/errors.js";

/** @type {(name: string, options?: any) => Promise<any>} */
export async function lookup(name, options) {
  const found = { address: name, family: isIP(name) || 4 };
  return options?.all ? [found] : found;
}

/** @type {(name: string, options?: { ttl?: boolean }) => Promise<unknown[]>} */
export const resolve4 = async (name, options) => [options?.ttl ? { address: name, ttl: 0 } : name];

/** @param {string} name */
export async function resolve6(name) {
  throw Object.assign(new Error(`queryAaaa ENODATA ${name}`), {
    code: "ENODATA",
    syscall: "queryAaaa",
    hostname: name,
  });
}

/** @param {string} method */
const refusal = (method) => () =>
  Promise.reject(unavailableError(`dns.${method}`, "it has no resolver; connect to a host by its name"));

/** @type {(name: string, type?: string) => Promise<unknown>} */
export const resolve = (name, type = "A") =>
  type === "A" ? resolve4(name) : type === "AAAA" ? resolve6(name) : refusal("resolve")();

/** @type {Record<string, (...values: any[]) => Promise<any>>} */
export const queries = { resolve, resolve4, resolve6, reverse: refusal("reverse") };
for (const type of ["Any", "Caa", "Cname", "Mx", "Naptr", "Ns", "Ptr", "Soa", "Srv", "Txt"])
  queries[`resolve${type}`] = refusal(`resolve${type}`);

export class Resolver {
  cancel() {}
  setServers() {}
  getServers() {
    return [];
  }
}
Object.assign(Resolver.prototype, queries);

export const { resolveAny, resolveCname, resolveMx, resolveNs, resolveSrv, resolveTxt, reverse } = queries;
export const { getServers, setServers } = Resolver.prototype;
export const lookupService = refusal("lookupService");
export const setDefaultResultOrder = () => {};
export const getDefaultResultOrder = () => "verbatim";

export default {
  ...queries, lookup, lookupService, Resolver, getServers, setServers, setDefaultResultOrder, getDefaultResultOrder,
};
