// The test's answers to HTTP, SQL and Redis calls, and the rules that a node applies on the way to them.

import { encoder, toJson } from "../src/codec.js";
import { Denied, Failed, HostError, Invalid } from "../src/errors.js";
import { fromCell, toParameter } from "../src/sql.js";
import { HttpRequest } from "./records.js";
import { outsideSandbox } from "./sandbox.js";
import { SecretsInRequest } from "./secrets.js";

/** @import { Report } from "./records.js" */

/**
 * What a fake server answers.
 * @typedef {object} HttpReply
 * @property {number} [status] 200 by default.
 * @property {Record<string, string>} [headers]
 * @property {string | Uint8Array} [body]
 * @property {unknown} [json] The alternative to `body`. It sets the content type.
 */

/** @typedef {{ method: string, url: string, headers: [string, string][], body: Uint8Array }} Sent */
/** @typedef {null | number | bigint | string | Uint8Array | unknown[]} RedisReply */
/** @typedef {(request: HttpRequest) => HttpReply} HttpFake */
/** @typedef {(statement: string, parameters: any[]) => object[] | number} SqlFake */
/** @typedef {(words: (string | Uint8Array)[]) => RedisReply} RedisFake */

const TRACE_HEADERS = new Set(["traceparent", "tracestate"]);
const ROLLBACK_TO = /^ROLLBACK\s+((WORK|TRANSACTION)\s+)?TO\b/i;
const SAVEPOINT = /^(SAVEPOINT|RELEASE)\b/i;
const CONTROL = /^(BEGIN|COMMIT|ROLLBACK|END|ABORT|XA|(START|PREPARE)\s+TRANSACTION)\b/i;
const REFUSED_COMMANDS =
  /^(ASKING|AUTH|CLIENT|HELLO|MONITOR|P?SYNC|QUIT|READONLY|READWRITE|REPLCONF|RESET|SELECT|[PS]?(UN)?SUBSCRIBE)$/;
const strictDecoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** What a test has let its node's handlers reach. */
export class Grants {
  /** @type {Set<string>} */
  enqueue = new Set();
  /** @type {Map<string, string>} */
  env = new Map();
  /** @type {Map<string, import("./secrets.js").Secret>} */
  secrets = new Map();
  /** @type {HttpFake | undefined} */
  http;
  /** @type {Map<string, SqlFake>} */
  sql = new Map();
  /** @type {Map<string, RedisFake>} */
  redis = new Map();
  /** @type {Set<string>} */
  tcp = new Set();
}

/**
 * @param {string} what
 * @param {...string} grants
 */
export function denied(what, ...grants) {
  const methods = grants.map((grant) => `\`TestNode.${grant}\``);
  return new Denied(`${what} is not granted: add it with ${methods.join(" or ")}`);
}

/**
 * What a job with `headers` adds to a request or a follow-up that has the headers `own`.
 * @param {Record<string, string>} headers
 * @param {Record<string, string>} own
 */
export function traceHeaders(headers, own) {
  if (Object.keys(own).some((name) => name.toLowerCase() === "traceparent")) return {};
  const lowered = Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]);
  return Object.fromEntries(lowered.filter(([name]) => TRACE_HEADERS.has(name)));
}

/** One attempt's calls. They take and give values as the functions of the WIT do. */
export class Servers {
  #grants;
  #report;
  /** @type {Set<Disposable>} */
  openTransactions = new Set();
  /**
   * What the test's functions threw, such as a failed assertion. That must not pass for a retry.
   * @type {unknown[]}
   */
  testErrors = [];

  /**
   * @param {Grants} grants
   * @param {Report} report
   */
  constructor(grants, report) {
    this.#grants = grants;
    this.#report = report;
  }

  get secrets() {
    return this.#grants.secrets;
  }

  /** @param {Sent} sent */
  http({ method, url, headers, body }) {
    const server = this.#grants.http;
    if (!server) throw denied(`HTTP to ${new URL(url).origin}`, "http");
    const own = Object.fromEntries(new Headers(headers));
    const all = Object.entries({ ...own, ...traceHeaders(this.#report.job.headers, own) });
    const secrets = new SecretsInRequest(this.secrets);
    const filled = secrets.fillIn({ method: method.toUpperCase(), url, headers: all, body });
    const filledHeaders = Object.fromEntries(filled.headers);
    const request = new HttpRequest(filled.method, filled.url, filledHeaders, new Uint8Array(body));
    this.#report.requests.push(request);
    const reply = this.#ask(() => readHttpReply(server(request)));
    for (const header of reply.headers) header[1] = secrets.hideIn(header[1]);
    return reply;
  }

  /**
   * @param {string} name
   * @param {Uint8Array[]} words
   */
  redis(name, words) {
    const server = this.#grants.redis.get(name);
    if (!server) throw denied(`the Redis ${JSON.stringify(name)}`, "redis");
    const command = words.map(textOrBytes);
    if (command.length === 0) throw new Invalid("the command is empty");
    const word = String(command[0]).toUpperCase();
    if (REFUSED_COMMANDS.test(word)) throw new Invalid(`${word} is refused, since jobs share their connections`);
    this.#report.commands.push(command);
    return this.#ask(() => flatten(server(command)));
  }

  /**
   * Runs a statement outside a transaction.
   * @param {string} name
   * @param {string} statement
   * @param {any[]} parameters
   */
  sql(name, statement, parameters) {
    const database = this.database(name);
    if (CONTROL.test(startOf(statement)) || SAVEPOINT.test(startOf(statement))) {
      throw new Invalid("each statement gets any connection; start a transaction with `begin`");
    }
    return this.#runStatement(database, statement, parameters);
  }

  /**
   * As on a node, a transaction can only roll back once a statement has failed.
   * @param {string} name
   */
  begin(name) {
    const database = this.database(name);
    let hasFailed = false;
    const refuseIfFailed = () => {
      if (hasFailed) throw new Failed("an earlier statement of the transaction failed, so it can only roll back");
    };
    const run = (/** @type {string} */ statement, /** @type {any[]} */ parameters) => {
      if (!ROLLBACK_TO.test(startOf(statement))) {
        if (CONTROL.test(startOf(statement))) throw new Invalid("end a transaction with its `commit` or `rollback`");
        refuseIfFailed();
      }
      hasFailed = true;
      const reply = this.#runStatement(database, statement, parameters);
      hasFailed = false;
      return reply;
    };
    const end = (/** @type {string} */ word) => {
      if (this.openTransactions.delete(transaction)) this.#report.statements.push([word, []]);
    };
    const transaction = {
      query: run,
      execute: (/** @type {Parameters<typeof run>} */ ...statement) => run(...statement).changed,
      commit() {
        end(hasFailed ? "ROLLBACK" : "COMMIT");
        refuseIfFailed();
      },
      [Symbol.dispose]: () => end("ROLLBACK"),
    };
    this.openTransactions.add(transaction);
    this.#report.statements.push(["BEGIN", []]);
    return transaction;
  }

  /**
   * Throws unless the test has granted it.
   * @param {string} name
   */
  database(name) {
    const database = this.#grants.sql.get(name);
    if (!database) throw denied(`the database ${JSON.stringify(name)}`, "sql");
    return database;
  }

  /**
   * @param {SqlFake} database
   * @param {string} statement
   * @param {any[]} parameters
   */
  #runStatement(database, statement, parameters) {
    const values = parameters.map(fromCell);
    this.#report.statements.push([statement, values]);
    return this.#ask(() => readSqlReply(database(statement, values)));
  }

  /**
   * @template T
   * @param {() => T} answer
   */
  #ask(answer) {
    try {
      return outsideSandbox(answer);
    } catch (error) {
      if (!(error instanceof HostError)) this.testErrors.push(error);
      throw error;
    }
  }
}

/** @param {string} statement */
function startOf(statement) {
  return statement.replace(/--.*|\/\*[^]*?\*\//g, " ").replace(/^[\s;]+/, "");
}

/**
 * @param {string} rule
 * @param {unknown} answer
 */
function wrongAnswer(rule, answer) {
  const kind = answer?.constructor?.name ?? answer;
  return new TypeError(`the function given to ${rule}, not ${kind}`);
}

/** @param {HttpReply} reply */
function readHttpReply(reply) {
  const rule = "`http` must return an object with `status`, `headers`, and `body` or `json`";
  if (typeof reply !== "object" || reply?.constructor?.name !== "Object") throw wrongAnswer(rule, reply);
  const { status = 200, headers: given, body, json, ...unknown } = reply;
  const [stray] = Object.keys(unknown);
  if (stray) throw new TypeError(`the function given to ${rule}, not \`${stray}\``);
  if (json !== undefined && body !== undefined) throw new TypeError("give a reply `body` or `json`, not both");
  const headers = new Headers(given);
  if (json !== undefined && !headers.has("content-type")) headers.set("content-type", "application/json");
  const content = json === undefined ? (body ?? "") : toJson(json, "the reply");
  return { status, headers: [...headers], body: typeof content === "string" ? encoder.encode(content) : content };
}

/**
 * A cell is converted as a parameter is, so a `Date` reaches the handler as text, as on a node.
 * @param {any[] | number} answer
 */
function readSqlReply(answer) {
  if (typeof answer === "number") return { columns: [], rows: [], changed: BigInt(answer) };
  if (!Array.isArray(answer)) throw wrongAnswer("`sql` must return an array of rows, or how many rows changed", answer);
  const columns = Object.keys(answer[0] ?? {});
  const rows = answer.map((row) => columns.map((column) => toParameter(row[column])));
  return { columns, rows, changed: BigInt(rows.length) };
}

/**
 * @param {unknown} reply
 * @returns {object[]}
 */
function flatten(reply) {
  if (reply === null) return [{ tag: "nil" }];
  if (Array.isArray(reply)) return [{ tag: "array", val: reply.length }, ...reply.flatMap(flatten)];
  if (typeof reply === "number" || typeof reply === "bigint") return [{ tag: "integer", val: BigInt(reply) }];
  if (typeof reply === "string") return [{ tag: "bytes", val: encoder.encode(reply) }];
  if (reply instanceof Uint8Array) return [{ tag: "bytes", val: reply }];
  throw wrongAnswer("`redis` must return null, an integer, a string, bytes or an array of those", reply);
}

/** @param {Uint8Array} word */
function textOrBytes(word) {
  try {
    return strictDecoder.decode(word);
  } catch {
    return new Uint8Array(word);
  }
}
