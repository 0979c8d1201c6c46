// Results that later attempts reuse.

import { encoder, fromJson, parseJson, text, toSavedJson } from "./codec.js";
import { Invalid } from "./errors.js";

/** The steps of one attempt. */
export class Steps {
  #link;
  /** @type {Set<string>} */
  #used = new Set();
  /** @type {Set<string>} */
  #running = new Set();

  /** @param {import("./link.js").Link} link */
  constructor(link) {
    this.#link = link;
  }

  /**
   * @param {string} name
   * @param {() => unknown} work
   */
  async run(name, work) {
    const saved = this.#begin(name);
    if (saved) return fromJson(saved, describe(name));
    this.#running.add(name);
    try {
      return this.#save(name, await work());
    } finally {
      this.#running.delete(name);
    }
  }

  /**
   * A step whose value is at hand.
   * @param {string} name
   * @param {unknown} value
   */
  keepFirst(name, value) {
    const saved = this.#begin(name);
    return saved ? fromJson(saved, describe(name)) : this.#save(name, value);
  }

  /**
   * Guards an effect that commits with the job's success. The engine cannot tell which step an
   * async function belongs to, so any running step refuses it.
   * @param {string} effect
   */
  refuseInside(effect) {
    if (this.#running.size === 0) return;
    const step = `the step ${JSON.stringify([...this.#running].at(-1))}`;
    throw new Invalid(`cannot ${effect} inside ${step}: a later attempt would skip it. Do that after the step`);
  }

  /** @param {string} name */
  #begin(name) {
    if (this.#used.has(text(name, "a step's name"))) {
      throw new Invalid(`the step name ${JSON.stringify(name)} is used twice: give each step its own`);
    }
    this.#used.add(name);
    return this.#link.call((host) => host.steps.load(name));
  }

  /**
   * @param {string} name
   * @param {unknown} value
   */
  #save(name, value) {
    const json = toSavedJson(value, describe(name));
    this.#link.call((host) => host.steps.save(name, encoder.encode(json)));
    // The first attempt decodes too, so that every attempt sees the same value.
    return parseJson(json);
  }
}

/** @param {string} name */
function describe(name) {
  return `the result of the step ${JSON.stringify(name)}`;
}
