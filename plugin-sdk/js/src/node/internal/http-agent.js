// `http.Agent`, which keeps connections for later requests. Packages extend it, so its methods are Node's.

import { EventEmitter } from "../events.js";
import { connect } from "../net.js";
import { isIP } from "./addresses.js";
import { beforeSocketsClose } from "./socket-lifetime.js";

/** The node allows a job 256 HTTP streams at once. This leaves some for other clients, and further requests wait. */
const MAX_SOCKETS = 200;

/** @type {Set<Agent>} Those that have queued a request in this job. */
const queueing = new Set();
/** @type {Map<any, () => boolean>} The sockets of all agents, each with whether it is free. */
const tracked = new Map();
/** @type {(() => void)[]} Requests that wait for there to be fewer of those. */
const waiting = [];

beforeSocketsClose(() => {
  for (const agent of queueing) agent.requests = {};
  queueing.clear();
  waiting.length = 0;
});

/** @type {(lists: Record<string, any[]>, name: string, item: unknown) => void} */
function remove(lists, name, item) {
  const at = lists[name]?.indexOf(item) ?? -1;
  if (at >= 0) lists[name].splice(at, 1);
  if (lists[name]?.length === 0) delete lists[name];
}

/** @type {WeakMap<object, object>} The options of each queued request. */
const queuedOptions = new WeakMap();

export class Agent extends EventEmitter {
  static defaultMaxSockets = Infinity;

  /** @param {any} [options] */
  constructor(options) {
    super();
    this.defaultPort = 80;
    this.protocol = "http:";
    this.options = { ...options, path: null };
    /** @type {Record<string, any[]>} */
    this.requests = {};
    /** @type {Record<string, any[]>} */
    this.sockets = {};
    /** @type {Record<string, any[]>} */
    this.freeSockets = {};
    this.keepAlive = options?.keepAlive ?? false;
    this.keepAliveMsecs = options?.keepAliveMsecs ?? 1000;
    this.maxSockets = options?.maxSockets || Agent.defaultMaxSockets;
    this.maxFreeSockets = options?.maxFreeSockets || 256;
    this.maxTotalSockets = options?.maxTotalSockets ?? Infinity;
    this.totalSocketCount = 0;
    this.on("free", (socket, socketOptions) => this.#free(socket, socketOptions));
  }

  /** @type {(options: any, created?: Function) => any} */
  createConnection(options) {
    return connect(options);
  }

  /** @param {any} options */
  getName({ host, port, localAddress } = {}) {
    return `${host || "localhost"}:${port ?? ""}:${localAddress ?? ""}`;
  }

  /** @type {(request: any, options: any) => void} */
  addRequest(request, requestOptions) {
    const options = { ...requestOptions, ...this.options };
    const hostName = String(request.getHeader("host") ?? options.host).replace(/:\d+$|[[\]]/g, "");
    options.servername ??= isIP(hostName) ? "" : hostName;
    const name = this.getName(options);
    const socket = this.freeSockets[name]?.findLast((free) => free.writable && free.readable);
    if (socket) {
      remove(this.freeSockets, name, socket);
      (this.sockets[name] ??= []).push(socket);
      this.reuseSocket(socket, request);
      request.onSocket(socket);
    } else if ((this.sockets[name]?.length ?? 0) >= this.maxSockets) {
      queueing.add(this);
      queuedOptions.set(request, options);
      (this.requests[name] ??= []).push(request);
    } else if (tracked.size < MAX_SOCKETS) {
      this.#connect(request, options);
    } else {
      waiting.push(() => request.destroyed || Agent.prototype.addRequest.call(this, request, requestOptions));
      [...tracked].find(([other, isFree]) => !other.destroyed && isFree())?.[0].destroy();
    }
  }

  /** @type {(request: any, options: any) => void} */
  #connect(request, options) {
    this.createSocket(request, options, (error, socket) => request.onSocket(socket, error));
  }

  /** @type {(request: any, options: any, done: (error: Error | null, socket?: any) => void) => void} */
  createSocket(_request, requestOptions, done) {
    const options = { ...requestOptions, ...this.options };
    let isCreated = false;
    /** @type {typeof done} */
    const created = (error, socket) => {
      if (isCreated) return;
      isCreated = true;
      if (!error) this.#track(socket, options);
      done(error, socket);
    };
    // A request's signal must not close a connection that later requests use.
    const socket = this.createConnection({ ...options, signal: undefined }, created);
    if (socket) created(null, socket);
  }

  /** @type {(socket: any, options: any) => void} */
  #track(socket, options) {
    const name = this.getName(options);
    (this.sockets[name] ??= []).push(socket);
    this.totalSocketCount++;
    const forget = () => {
      for (const [event, listener] of Object.entries(listeners)) socket.removeListener(event, listener);
      this.totalSocketCount--;
      tracked.delete(socket);
      this.removeSocket(socket, options);
      while (waiting.length > 0 && tracked.size < MAX_SOCKETS) waiting.shift()?.();
    };
    const isFree = () => this.freeSockets[name]?.includes(socket);
    tracked.set(socket, isFree);
    const listeners = {
      free: () => this.emit("free", socket, options),
      close: forget,
      agentRemove: forget,
      timeout: () => isFree() && socket.destroy(),
      // A request reports its own socket's errors, and those of an idle socket concern nobody.
      error: () => {},
    };
    for (const [event, listener] of Object.entries(listeners)) socket.on(event, listener);
  }

  /** @type {(socket: any, options: any) => void} */
  #free(socket, options) {
    const name = this.getName(options);
    if (!socket.writable) return socket.destroy();
    const next = this.#dequeue(name);
    if (next) return next.onSocket(socket);
    const hasRoom = waiting.length === 0 && (this.freeSockets[name]?.length ?? 0) < this.maxFreeSockets;
    if (!this.keepAlive || !hasRoom || !this.keepSocketAlive(socket)) return socket.destroy();
    remove(this.sockets, name, socket);
    (this.freeSockets[name] ??= []).push(socket);
  }

  /** @param {string} name */
  #dequeue(name) {
    const request = this.requests[name]?.[0];
    remove(this.requests, name, request);
    return request;
  }

  /** @type {(socket: any, options: any) => void} */
  removeSocket(socket, options) {
    const name = this.getName(options);
    remove(this.sockets, name, socket);
    remove(this.freeSockets, name, socket);
    const next = this.#dequeue(name);
    if (next) this.#connect(next, queuedOptions.get(next));
  }

  /** @param {any} socket */
  keepSocketAlive(socket) {
    socket.setTimeout?.(this.options.timeout ?? 0);
    return true;
  }

  /** @type {(socket: any, request: any) => void} */
  reuseSocket(_socket, request) {
    request.reusedSocket = true;
  }

  destroy() {
    for (const socket of [...Object.values(this.sockets), ...Object.values(this.freeSockets)].flat()) socket.destroy();
  }
}
