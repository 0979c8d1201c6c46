// Commands on the servers of the plugin's `redis` table.

import { decoder, encoder, narrow, text } from "./codec.js";

/** @typedef {string | number | bigint | Uint8Array} Word */

/** A Redis server. */
export class Redis {
  #link;
  #name;

  /**
   * @param {import("./link.js").Link} link
   * @param {string} name
   */
  constructor(link, name) {
    this.#link = link;
    this.#name = text(name, "a server's name");
  }

  /**
   * Sends one command. The reply is `null`, a number, a string, or an array of those.
   * @param {...Word} words
   */
  command(...words) {
    return this.#send(words, (bytes) => decoder.decode(bytes));
  }

  /**
   * The same, with a `Uint8Array` in place of each string.
   * @param {...Word} words
   */
  commandBytes(...words) {
    return this.#send(words, (bytes) => bytes);
  }

  /**
   * @param {Word[]} words
   * @param {(bytes: Uint8Array) => unknown} read
   */
  #send(words, read) {
    const items = this.#link.call((host) => host.redis.command(this.#name, words.map(toWord)));
    let next = 0;
    /** @returns {any} */
    const nest = () => {
      const item = items[next++];
      if (item.tag === "array") return Array.from({ length: item.val }, nest);
      if (item.tag === "integer") return narrow(item.val);
      return item.tag === "bytes" ? read(item.val) : null;
    };
    return nest();
  }
}

/** @param {Word} word */
function toWord(word) {
  if (word instanceof Uint8Array) return word;
  const isNumber = typeof word === "number" || typeof word === "bigint";
  return encoder.encode(isNumber ? String(word) : text(word, "a word that is not bytes or a number"));
}
