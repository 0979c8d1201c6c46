// Statements on the databases of the plugin's `sql` table.

import { encoder, fromJson, narrow, parseJson, text, toJson, toSavedJson } from "./codec.js";
import { Invalid } from "./errors.js";
import { resultOfStep } from "./steps.js";

/** @import { Rows, Transaction, Value } from "thallo:plugin/sql@1.1.0" */
/** @import { Link } from "./link.js" */

/**
 * @typedef {object} Target
 * @property {(statement: string, parameters: Value[]) => Rows} query
 * @property {(statement: string, parameters: Value[]) => bigint} execute
 */

/** Placeholders are the database's own: `$1` or `?`. */
class Statements {
  #link;
  #target;

  /**
   * @param {Link} link
   * @param {(host: import("./host.js").Host) => Target} target
   */
  constructor(link, target) {
    this.#link = link;
    this.#target = target;
  }

  /**
   * Runs a statement, and gives its rows.
   * @param {string} statement
   * @param {unknown[]} [parameters]
   * @returns {Record<string, any>[]}
   */
  query(statement, parameters = []) {
    const { columns, rows } = this.#link.call((host) => this.#target(host).query(...bind(statement, parameters)));
    return rows.map((row) => Object.fromEntries(row.map((cell, index) => [columns[index], fromCell(cell)])));
  }

  /**
   * Runs a statement, and gives how many rows changed.
   * @param {string} statement
   * @param {unknown[]} [parameters]
   */
  execute(statement, parameters = []) {
    return Number(this.#link.call((host) => this.#target(host).execute(...bind(statement, parameters))));
  }
}

/** A database. Outside a transaction, each statement commits on its own. */
export class Database extends Statements {
  #link;
  #name;

  /**
   * @param {Link} link
   * @param {string} name
   */
  constructor(link, name) {
    super(link, ({ sql }) => ({
      query: (statement, parameters) => sql.query(name, statement, parameters),
      execute: (statement, parameters) => sql.execute(name, statement, parameters),
    }));
    this.#link = link;
    this.#name = text(name, "a database's name");
  }

  /**
   * Commits once `work` has finished, or rolls back if it throws.
   * @template T
   * @param {(transaction: Statements) => T | Promise<T>} work
   * @returns {Promise<T>}
   */
  async transaction(work) {
    const handle = this.#link.call((host) => host.sql.begin(this.#name));
    return await this.#whileOpen(handle, async (transaction) => {
      const result = await work(transaction);
      this.#link.call(() => handle.commit());
      return result;
    });
  }

  /**
   * A step whose statements and saved result commit in one transaction, so that no crash can make them run twice.
   * Later attempts get that result, and skip `work`. If `work` throws, it rolls back. The database must be PostgreSQL.
   * @template T
   * @param {string} name
   * @param {(transaction: Statements) => T | Promise<T>} work
   * @returns {Promise<T>}
   */
  async once(name, work) {
    const what = resultOfStep(name);
    const begun = this.#link.call((host) => host.sqlOnce.begin(this.#name, name));
    if (begun.tag === "saved") return fromJson(begun.val, what);
    return await this.#whileOpen(begun.val, async (transaction) => {
      this.#link.call((host) => host.workflow.enterStep(name));
      let json;
      try {
        // Work that gives no promise commits before the next in a `Promise.all` begins. If that one waited for this
        // one's locks or its connection, it would block the only thread that could release them.
        const result = work(transaction);
        json = toSavedJson(isThenable(result) ? await result : result, what);
      } finally {
        this.#link.call((host) => host.workflow.leaveStep(name));
      }
      this.#link.call((host) => host.sqlOnce.commit(begun.val, encoder.encode(json)));
      // The first attempt decodes too, so that every attempt sees the same value.
      return parseJson(json);
    });
  }

  /**
   * Lends the transaction to `work`, and then drops it. That rolls it back unless it has committed.
   * @template T
   * @param {Transaction} handle
   * @param {(transaction: Statements) => Promise<T>} work
   */
  async #whileOpen(handle, work) {
    let isOpen = true;
    const target = () => {
      if (!isOpen) throw new Invalid("the transaction has ended: await its statements inside its function");
      return handle;
    };
    try {
      return await work(new Statements(this.#link, target));
    } finally {
      isOpen = false;
      // Left to the garbage collector, it would keep its locks.
      handle[Symbol.dispose]();
    }
  }
}

/** @param {any} value */
const isThenable = (value) => typeof value?.then === "function";

/**
 * @param {string} statement
 * @param {unknown[]} parameters
 * @returns {[string, Value[]]}
 */
function bind(statement, parameters) {
  return [text(statement, "a statement"), parameters.map(toParameter)];
}

/**
 * @param {unknown} value
 * @returns {Value}
 */
export function toParameter(value) {
  if (value === null || value === undefined) return { tag: "null" };
  if (value instanceof Uint8Array) return { tag: "bytes", val: value };
  if (value instanceof Date) return { tag: "text", val: value.toISOString() };
  switch (typeof value) {
    case "boolean":
      return { tag: "boolean", val: value };
    case "number":
      return Number.isSafeInteger(value) ? { tag: "integer", val: BigInt(value) } : { tag: "real", val: value };
    case "bigint":
      return BigInt.asIntN(64, value) === value ? { tag: "integer", val: value } : { tag: "text", val: String(value) };
    case "string":
      return { tag: "text", val: value };
    default:
      return { tag: "json", val: toJson(value, "a parameter") };
  }
}

/** @param {Value} cell */
export function fromCell(cell) {
  if (cell.tag === "integer") return narrow(cell.val);
  if (cell.tag === "json") return parseJson(cell.val);
  return cell.tag === "null" ? null : cell.val;
}
