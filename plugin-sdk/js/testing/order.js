// The orders in which a test node keeps its waiting jobs.

/** @import { Entry } from "./queue.js" */

/** Jobs in the order of a rank, and within one rank in the order that they came. */
export class RankedJobs {
  /** @type {{ rank: number, entry: Entry }[]} */
  #items = [];

  /**
   * @param {number} rank
   * @param {Entry} entry
   */
  insert(rank, entry) {
    this.#items.splice(this.#items.findLastIndex((item) => item.rank <= rank) + 1, 0, { rank, entry });
  }

  /**
   * Puts a job before the others of its rank.
   * @param {number} rank
   * @param {Entry} entry
   */
  insertFirst(rank, entry) {
    this.#items.splice(this.#items.findLastIndex((item) => item.rank < rank) + 1, 0, { rank, entry });
  }

  /** It is `Infinity` if there is no job. */
  get firstRank() {
    return this.#items[0]?.rank ?? Infinity;
  }

  /**
   * Removes the first `count` of the chosen jobs, and gives them.
   * @param {number} count
   * @param {(entry: Entry) => boolean} isChosen
   */
  take(count, isChosen = () => true) {
    const taken = [];
    for (let at = 0; at < this.#items.length && taken.length < count; ) {
      if (isChosen(this.#items[at].entry)) taken.push(this.#items.splice(at, 1)[0].entry);
      else at++;
    }
    return taken;
  }

  /** @param {Entry} entry */
  remove(entry) {
    this.take(1, (other) => other === entry);
  }
}

/** The ready jobs. Tenants take turns, and priority orders each one's own jobs. */
export class Turns {
  /**
   * Each tenant's line of jobs, in the order of their turns. None is empty.
   * @type {Map<string, RankedJobs>}
   */
  #lines = new Map();

  /** @param {Entry} entry */
  push(entry) {
    this.#lineOf(entry).insert(rankOf(entry), entry);
  }

  /**
   * Makes a job that was taken the next one again.
   * @param {Entry} entry
   */
  pushFirst(entry) {
    const line = this.#lineOf(entry);
    line.insertFirst(rankOf(entry), entry);
    this.#lines = new Map([[lineKey(entry), line], ...this.#lines]);
  }

  /** The first job of the line whose turn it is. */
  pop() {
    const [first] = this.#lines;
    if (!first) return undefined;
    const [key, line] = first;
    const [entry] = line.take(1);
    this.#lines.delete(key);
    if (line.firstRank !== Infinity) this.#lines.set(key, line);
    return entry;
  }

  /**
   * Takes up to `count` chosen jobs out of the line that `entry` belongs to, whatever its turn.
   * @param {Entry} entry
   * @param {number} count
   * @param {(entry: Entry) => boolean} isChosen
   */
  take(entry, count, isChosen) {
    const line = this.#lines.get(lineKey(entry));
    const taken = line?.take(count, isChosen) ?? [];
    if (line?.firstRank === Infinity) this.#lines.delete(lineKey(entry));
    return taken;
  }

  /** @param {Entry} entry */
  remove(entry) {
    this.take(entry, 1, (other) => other === entry);
  }

  /** @param {Entry} entry */
  #lineOf(entry) {
    const line = this.#lines.get(lineKey(entry)) ?? new RankedJobs();
    this.#lines.set(lineKey(entry), line);
    return line;
  }
}

/** @param {Entry} entry */
const rankOf = ({ spec }) => -(spec.priority ?? 0);

/**
 * All jobs with no tenant share one line.
 * @param {Entry} entry
 */
const lineKey = ({ spec }) => (spec.tenant === undefined ? "" : `${spec.queue}\n${spec.tenant}`);
