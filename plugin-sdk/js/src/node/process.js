// The global `process`. Nearly every package mentions it, so it imports little: not `stream`, for one.

import { hooks, nextTick as queueTick } from "../loop.js";
import { EventEmitter } from "./events.js";
import { bindContext } from "./internal/context.js";
import { env } from "./internal/environment.js";
import { invalidType, unavailable, unavailableError } from "./internal/errors.js";
import { outputs } from "./internal/output.js";

/** Libraries choose their code by it. It is the release whose modules this folder follows. */
const NODE_VERSION = "22.20.0";

/** @type {(callback: Function, ...values: any[]) => void} */
export function nextTick(callback, ...values) {
  if (typeof callback !== "function") throw invalidType("callback", "of type function", callback);
  queueTick(bindContext(callback), ...values);
}

/** @param {number} fd */
function outputStream(fd) {
  const stream = new EventEmitter();
  /** @param {any[]} values A chunk, an encoding and a callback, each of which may be left out. */
  const write = (...values) => {
    if (typeof values.at(-1) === "function") nextTick(values.pop());
    if (values[0]) outputs[fd](values[0]);
    return true;
  };
  return Object.assign(stream, { fd, isTTY: false, writable: true, write, end: write, cork() {}, uncork() {} });
}

/** @param {[number, number]} [since] */
export function hrtime(since = [0, 0]) {
  const nanoseconds = Math.round(performance.now() * 1e6) - since[0] * 1e9 - since[1];
  return [Math.floor(nanoseconds / 1e9), nanoseconds % 1e9];
}
hrtime.bigint = () => BigInt(Math.round(performance.now() * 1e6));

/** @type {(warning: string | Error, type?: any, code?: string) => void} */
export function emitWarning(warning, type, code) {
  const options = typeof type === "object" ? type : { type, code };
  const error =
    typeof warning === "string"
      ? Object.assign(new Error(warning), { name: options?.type ?? "Warning", code: options?.code })
      : warning;
  console.warn(`${error.name}: ${error.message}`);
  nextTick(() => process.emit("warning", error));
}

/** @param {number} [code] */
export function exit(code = 0) {
  throw unavailableError(`process.exit(${code})`, "return from the handler, or throw");
}

export { env };
export const [stdout, stderr] = [outputStream(1), outputStream(2)];
export const [platform, arch, pid, ppid, title, execPath] = ["linux", "wasm32", 1, 0, "thallo", "/thallo"];
export const [argv, execArgv] = [[execPath, "/plugin.js"], []];
export const version = `v${NODE_VERSION}`;
export const versions = { node: NODE_VERSION };
export const release = { name: "node" };
export const features = {};
export const config = { variables: {} };
/** It never has data. */
export const stdin = Object.assign(new EventEmitter(), { fd: 0, isTTY: false });
export const cwd = () => "/";
export const umask = () => 0o22;
export const uptime = () => performance.now() / 1000;
/** The engine reports neither its memory nor its processor time. */
export const memoryUsage = Object.assign(() => ({ rss: 0, heapTotal: 0, heapUsed: 0, external: 0, arrayBuffers: 0 }), {
  rss: () => 0,
});
export const cpuUsage = () => ({ user: 0, system: 0 });
export const { abort, binding, chdir, dlopen, kill } = unavailable("process", "it is not a process of its own");

const process = Object.assign(new EventEmitter(), {
  env, config, stdin, stdout, stderr, platform, arch, pid, ppid, title, execPath, argv, execArgv, version, versions,
  release, features, cwd, umask, uptime, memoryUsage, cpuUsage, abort, binding, chdir, dlopen, kill, nextTick, hrtime,
  emitWarning, exit,
  [Symbol.toStringTag]: "process",
});

hooks.uncaught = (error) => process.emit("uncaughtException", error, "uncaughtException");
hooks.rejected = (reason, promise) => process.emit("unhandledRejection", reason, promise);

export default process;
