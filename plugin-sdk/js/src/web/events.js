// `Event` and `EventTarget`. There is no tree of targets, so nothing bubbles.

import { reportUncaught } from "../loop.js";
import { defineClasses } from "./define.js";

/** @typedef {{ listener: any, capture: boolean, once: boolean }} Registration */

/** @type {WeakSet<Event>} */
const stopped = new WeakSet();

export class Event {
  /** @type {EventTarget | null} */
  target = null;
  /** @type {EventTarget | null} */
  currentTarget = null;
  defaultPrevented = false;
  timeStamp = performance.now();

  /**
   * @param {string} type
   * @param {EventInit} [options]
   */
  constructor(type, options) {
    this.type = String(type);
    this.bubbles = Boolean(options?.bubbles);
    this.cancelable = Boolean(options?.cancelable);
    this.composed = Boolean(options?.composed);
  }

  preventDefault() {
    this.defaultPrevented = this.cancelable;
  }

  stopPropagation() {}

  stopImmediatePropagation() {
    stopped.add(this);
  }
}

class CustomEvent extends Event {
  /**
   * @param {string} type
   * @param {CustomEventInit} [options]
   */
  constructor(type, options) {
    super(type, options);
    this.detail = options?.detail ?? null;
  }
}

export class EventTarget {
  /** @type {Map<string, Registration[]>} */
  #listeners = new Map();

  /**
   * @param {string} type
   * @param {any} listener
   * @param {any} [options]
   */
  addEventListener(type, listener, options) {
    if (!listener || options?.signal?.aborted || this.#find(type, listener, options)) return;
    const registration = { listener, capture: isCapture(options), once: Boolean(options?.once) };
    this.#listeners.set(type, [...(this.#listeners.get(type) ?? []), registration]);
    options?.signal?.addEventListener("abort", () => this.removeEventListener(type, listener, options));
  }

  /**
   * @param {string} type
   * @param {any} listener
   * @param {any} [options]
   */
  removeEventListener(type, listener, options) {
    const found = this.#find(type, listener, options);
    if (found) this.#listeners.set(type, this.#listeners.get(type)?.filter((other) => other !== found) ?? []);
  }

  /** @param {Event} event */
  dispatchEvent(event) {
    event.target = event.currentTarget = this;
    for (const registration of this.#listeners.get(event.type) ?? []) {
      if (!this.#listeners.get(event.type)?.includes(registration)) continue;
      const { listener } = registration;
      if (registration.once) this.removeEventListener(event.type, listener, registration);
      try {
        if (typeof listener === "function") listener.call(this, event);
        else listener.handleEvent(event);
      } catch (error) {
        reportUncaught(error);
      }
      if (stopped.delete(event)) break;
    }
    event.currentTarget = null;
    return !event.defaultPrevented;
  }

  /** @type {(type: string, listener: unknown, options: unknown) => Registration | undefined} */
  #find = (type, listener, options) =>
    this.#listeners.get(type)?.find((other) => other.listener === listener && other.capture === isCapture(options));
}

/** @param {any} options */
const isCapture = (options) => Boolean(typeof options === "object" ? options?.capture : options);

defineClasses({ Event, CustomEvent, EventTarget });
