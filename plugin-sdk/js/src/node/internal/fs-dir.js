// `opendir`, over a listing that is read at once.

import { withCallback } from "./callbacks.js";
import { readdirSync } from "./fs-paths.js";

/** @type {(work: () => unknown, done?: Function) => unknown} A `Dir` gives a promise unless it gets a callback. */
const later = (work, done) => (done ? withCallback(work)(done) : Promise.resolve().then(work));

export class Dir {
  /** @type {unknown[]} */
  #entries;

  /**
   * @param {unknown} path
   * @param {object} [options]
   */
  constructor(path, options) {
    this.path = path;
    this.#entries = readdirSync(path, { ...options, withFileTypes: true }).reverse();
  }

  readSync() {
    return this.#entries.pop() ?? null;
  }

  /** @param {Function} [done] */
  read(done) {
    return later(() => this.readSync(), done);
  }

  closeSync() {
    this.#entries = [];
  }

  /** @param {Function} [done] */
  close(done) {
    return later(() => this.closeSync(), done);
  }

  async *[Symbol.asyncIterator]() {
    while (this.#entries.length > 0) yield this.readSync();
  }
}

/** @type {(path: unknown, options?: object) => Dir} */
export const opendirSync = (path, options) => new Dir(path, options);
