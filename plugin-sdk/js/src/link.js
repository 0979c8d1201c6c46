// One job's way to the node.

import { Denied, Failed, Invalid, TooLarge } from "./errors.js";

const ERRORS = { denied: Denied, invalid: Invalid, "too-large": TooLarge, failed: Failed };

/** @param {unknown} error What a function of the node threw. */
export function toHostError(error) {
  const { payload } = /** @type {{ payload?: { tag: keyof typeof ERRORS, val: string } }} */ (error);
  return payload ? new ERRORS[payload.tag](payload.val) : error;
}

export class Link {
  /** @type {import("./host.js").Host | undefined} */
  #host;

  /** @param {import("./host.js").Host} host */
  constructor(host) {
    this.#host = host;
  }

  /**
   * @template T
   * @param {(host: import("./host.js").Host) => T} ask
   */
  call(ask) {
    if (!this.#host) throw new Invalid("this context's job has ended: await all work before the handler returns");
    try {
      return ask(this.#host);
    } catch (error) {
      throw toHostError(error);
    }
  }

  /** Work that the handler left behind must not act for the instance's next job. */
  close() {
    this.#host = undefined;
  }
}
