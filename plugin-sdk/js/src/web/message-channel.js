// `MessageChannel`. A plugin has one thread, so both ports are its own, and libraries use them to yield.

import { defineClasses } from "./define.js";
import { Event, EventTarget } from "./events.js";

/** @type {WeakMap<MessagePort, MessagePort>} */
const peers = new WeakMap();

class MessageEvent extends Event {
  /**
   * @param {string} type
   * @param {{ data?: unknown }} [options]
   */
  constructor(type, options) {
    super(type);
    this.data = options?.data;
  }
}

class MessagePort extends EventTarget {
  /** @type {((event: Event) => void) | null} */
  onmessage = null;

  /** @param {unknown} message */
  postMessage(message) {
    const [peer, event] = [peers.get(this), new MessageEvent("message", { data: structuredClone(message) })];
    if (peer) setImmediate(() => (peer.onmessage?.(event), peer.dispatchEvent(event)));
  }

  start() {}

  close() {
    peers.delete(peers.get(this) ?? this);
    peers.delete(this);
  }
}

class MessageChannel {
  port1 = new MessagePort();
  port2 = new MessagePort();

  constructor() {
    peers.set(this.port1, this.port2).set(this.port2, this.port1);
  }
}

defineClasses({ MessageChannel, MessageEvent, MessagePort });
