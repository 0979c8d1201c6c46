// Handlers that take many jobs of one task in one call.

import { Context, toJob } from "./context.js";
import { Fatal } from "./errors.js";
import { encodeFollowUp } from "./follow-ups.js";
import { decodePayload, encodeResult, isRaw, raw } from "./tasks.js";

/** @import { Options } from "./follow-ups.js" */
/** @import { Link } from "./link.js" */

/**
 * One job of a batch.
 * @template [Payload=any]
 * @typedef {object} Item
 * @property {import("./context.js").Job} job
 * @property {Payload} payload
 * @property {(task: string, payload?: unknown, options?: Options) => string} enqueue Adds a job that is stored if
 *   this item succeeds, and gives its id.
 */

/** @typedef {readonly unknown[] | void} Outcomes */

/**
 * What `batch` gives. Export it as it is: only a node can call it.
 * @template [Payload=any]
 * @template [Returned=unknown]
 * @typedef {object} BatchHandler
 * @property {string} name
 * @property {(ctx: Context, items: Item<Payload>[]) => Returned} handleItems
 */

/** @typedef {{ value: Uint8Array } | { error: unknown }} ItemOutcome */

/**
 * Makes a task that takes its jobs in batches.
 *
 * `handler` gives one outcome for each item, in their order: a result, an `Error` that counts as thrown by that job
 * alone, or a promise of either. If it gives `undefined`, every job has succeeded. If it throws, the node splits the
 * batch and runs each half again, with no attempt spent, until the job at fault runs alone.
 * @template [Payload=any]
 * @template {Outcomes | PromiseLike<Outcomes>} [Returned=void]
 * @param {(ctx: Context, items: Item<Payload>[]) => Returned} handler
 * @returns {BatchHandler<Payload, Returned>}
 */
export function batch(handler) {
  if (typeof handler !== "function") throw new TypeError("`batch` takes a function, which gets `ctx` and the items");
  // A wrapper around this would be an ordinary handler, and would pass a payload in place of the items.
  const refuseCall = () => {
    throw new TypeError("a batch handler cannot be called or wrapped: write `batch(wrapper(handler))`");
  };
  const task = Object.assign(Object.defineProperty(refuseCall, "name", { value: handler.name }), { handleItems: handler });
  if (isRaw(handler)) raw(task);
  return task;
}

/**
 * Hands the running batch to the handler, and gives an outcome for each of its jobs. The handler does not see a job
 * whose payload does not decode.
 * @param {BatchHandler} handler
 * @param {Link} link
 * @returns {Promise<ItemOutcome[]>}
 */
export async function serveBatch(handler, link) {
  const tenant = link.call((host) => host.tenant.current());
  /** @type {ItemOutcome[]} */
  const outcomes = [];
  /** @type {Map<number, Item>} By each job's place in the node's batch. */
  const items = new Map();
  for (const [index, { job, payload }] of link.call((host) => host.batch.items()).entries()) {
    try {
      items.set(index, newItem(link, index, toJob(job, tenant), decodePayload(handler, payload)));
    } catch (error) {
      outcomes[index] = { error };
    }
  }
  if (items.size === 0) return outcomes;
  const settled = await settleAll(await handler.handleItems(new Context(link), [...items.values()]), items.size);
  for (const [at, index] of [...items.keys()].entries()) outcomes[index] = settled[at];
  return outcomes;
}

/**
 * @param {Link} link
 * @param {number} index
 * @param {import("./context.js").Job} job
 * @param {unknown} payload
 * @returns {Item}
 */
function newItem(link, index, job, payload) {
  /** @type {Item["enqueue"]} */
  const enqueue = (task, followUpPayload, options = {}) =>
    link.call((host) => host.batch.enqueue(index, ...encodeFollowUp(job, task, followUpPayload, options)));
  return { job, payload, enqueue };
}

/**
 * @param {unknown} returned What the handler gave.
 * @param {number} count How many items it had.
 */
async function settleAll(returned, count) {
  const rule = "a batch handler gives one outcome for each item";
  const given = returned === undefined ? Array.from({ length: count }) : returned;
  if (!Array.isArray(given)) throw new Fatal(`${rule}, and this one gave no array`);
  // This comes before the count is checked, so that no rejection is left unhandled.
  const outcomes = await Promise.all(Array.from(given, settle));
  if (outcomes.length !== count) throw new Fatal(`${rule}, and this one gave ${outcomes.length} for ${count}`);
  return outcomes;
}

/**
 * @param {unknown} outcome
 * @returns {Promise<ItemOutcome>}
 */
async function settle(outcome) {
  try {
    const result = await outcome;
    return result instanceof Error ? { error: result } : { value: encodeResult(result) };
  } catch (error) {
    return { error };
  }
}
