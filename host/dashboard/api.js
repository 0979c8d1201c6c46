// Asks the node. Addresses are relative, so the dashboard also works under a proxy's prefix.

const TOKEN = "thallo.token";
const READ_TIMEOUT_MS = 15_000;

export class Refusal extends Error {
  /** @param {{code: string, message: string}} error */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/** @param {string} token It stays with this tab. */
export function signIn(token) {
  sessionStorage.setItem(TOKEN, token);
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

/**
 * A template tag that escapes each value as one segment of a path.
 * @param {TemplateStringsArray} parts
 * @param {string[]} names
 */
export function path(parts, ...names) {
  return String.raw(parts, ...names.map(encodeURIComponent));
}

/**
 * @param {string} base
 * @param {Query} [query]
 */
export function withQuery(base, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value == null ? [] : [[name, String(value)]]));
  return given.length ? `${base}?${new URLSearchParams(given)}` : base;
}

/**
 * @param {string} method
 * @param {string} address
 * @param {unknown} [body]
 * @returns {Promise<any>}
 */
export async function request(method, address, body) {
  const response = await fetch(`v1/${address}`, {
    method,
    body: JSON.stringify(body),
    headers: hasToken() ? { authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {},
    signal: method === "GET" ? AbortSignal.timeout(READ_TIMEOUT_MS) : null,
  });
  const text = await response.text();
  if (response.headers.get("content-type") !== "application/json") throw new Error(`HTTP ${response.status}`);
  const answer = JSON.parse(text, address.startsWith("jobs") ? keepDigits : undefined);
  if (!response.ok) throw new Refusal(answer.error);
  return answer;
}

/**
 * Keeps a payload's number as it was written, where a JavaScript number would round it.
 * @param {string} _key
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function keepDigits(_key, value, context) {
  const exact = typeof value !== "number" || !context?.source || context.source === String(value);
  return exact ? value : Reflect.get(JSON, "rawJSON")(context.source);
}

/** @type {Map<string, {answer: unknown, until: number}>} */
let kept = new Map();

/**
 * For reads that scan jobs. An answer is kept for twenty times as long as it took, so an open
 * dashboard keeps a node busy for a twentieth of the time at most.
 * @param {string} address
 * @param {number} [atLeastMs]
 * @returns {Promise<any>}
 */
export async function scan(address, atLeastMs = 0) {
  const [answers, start] = [kept, performance.now()];
  const known = answers.get(address);
  if (known && start < known.until) return known.answer;
  const answer = await request("GET", address);
  answers.set(address, { answer, until: start + Math.max(atLeastMs, 20 * (performance.now() - start)) });
  return answer;
}

export function forget() {
  kept = new Map();
}

/**
 * @param {Status} status
 * @param {State} state
 */
export function total(status, state) {
  return status.queues.reduce((sum, queue) => sum + queue[state], 0);
}

/**
 * @param {Status} status
 * @param {State} state
 * @returns {Promise<ErrorPage>}
 */
export async function errorsOf(status, state) {
  return total(status, state) ? scan(withQuery("errors", { state })) : { errors: [], next: null };
}

/**
 * @param {Status} status
 * @returns {Promise<GroupList>}
 */
export async function haltedGroups(status) {
  return total(status, "dead") ? scan("groups/halted") : { groups: [], partial: false };
}
