// The plugin's keys and values.

import { encoder, fromJson, text, toSavedJson } from "./codec.js";

/** The plugin's keys, with JSON values. Writes commit with the job's success. */
export class State {
  #link;

  /** @param {import("./link.js").Link} link */
  constructor(link) {
    this.#link = link;
  }

  /**
   * Reads a key, or gives `undefined`. A job sees its own writes. Refused inside a step.
   * @param {string} key
   */
  get(key) {
    const saved = this.#link.call((host) => host.state.get(text(key, "a key")));
    return saved ? fromJson(saved, `the state at ${JSON.stringify(key)}`) : undefined;
  }

  /**
   * Writes a key. Refused inside a step.
   * @param {string} key
   * @param {unknown} value
   */
  set(key, value) {
    const bytes = encoder.encode(toSavedJson(value, `the state for ${JSON.stringify(key)}`));
    this.#link.call((host) => host.state.set(text(key, "a key"), bytes));
  }

  /**
   * Removes a key, if it is there. Refused inside a step.
   * @param {string} key
   */
  delete(key) {
    this.#link.call((host) => host.state.delete(text(key, "a key")));
  }
}
