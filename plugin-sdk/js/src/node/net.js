import { BlockList, isIP, isIPv4, isIPv6 } from "./internal/addresses.js";
import { unavailable } from "./internal/errors.js";
import { connectArguments, Socket } from "./internal/socket.js";

/** @param {any[]} values */
export function connect(...values) {
  const [options, listener] = connectArguments(values);
  return new Socket(options).setTimeout(options.timeout).connect(options, listener);
}

export { BlockList, isIP, isIPv4, isIPv6, Socket, Socket as Stream, connect as createConnection };
export const { Server, createServer } = unavailable("net", "it cannot listen for connections");
/** The node chooses among a name's addresses. */
export const getDefaultAutoSelectFamily = () => false;
export const setDefaultAutoSelectFamily = () => {};
export const setDefaultAutoSelectFamilyAttemptTimeout = () => {};

export default {
  BlockList, isIP, isIPv4, isIPv6, Socket, Stream: Socket, connect, createConnection: connect, Server, createServer,
  getDefaultAutoSelectFamily, setDefaultAutoSelectFamily, setDefaultAutoSelectFamilyAttemptTimeout,
};
