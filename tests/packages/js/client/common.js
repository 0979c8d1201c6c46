// What the client's tests share.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, before } from "node:test";

import { Client } from "thallo/client";

import { startNode } from "../support/index.js";

export const TOKEN = "a-token-for-the-tests";

/** A debug build on a busy machine may take longer than a client's defaults allow. */
export function patientClient(url, options) {
  return new Client(url, { token: TOKEN, timeout: 60_000, retryFor: 60_000, ...options });
}

/** A `node` and a `client` for the tests of the enclosing suite. Only the queue `default` is served. */
export function useNode(options) {
  const shared = {};
  before(async () => {
    shared.node = await startNode({ token: TOKEN, plugins: { math: "math", probe: "probe-wasip1" }, ...options });
    shared.client = patientClient(shared.node.url);
  });
  after(() => shared.node.stop());
  return shared;
}

/** A queue that nothing serves, so that its jobs stay as they were stored. */
export function idleQueue() {
  return `idle-${randomUUID()}`;
}

export async function collect(iterable) {
  const all = [];
  for await (const item of iterable) all.push(item);
  return all;
}

/** The payloads of a queue's jobs, oldest first. */
export async function payloadsIn(client, queue) {
  return (await collect(client.jobs({ queue }))).map((job) => job.payload).toReversed();
}

/** Asserts that the promise rejects with exactly this class, and gives the error. */
export async function rejection(promise, Class, message = /./) {
  const error = await promise.then((value) => assert.fail(`it gave ${JSON.stringify(value)}`), (reason) => reason);
  assert.equal(error.constructor, Class, error.stack);
  assert.match(error.message, message);
  return error;
}

export const range = (count) => Array.from({ length: count }, (_, n) => n);

/** Jobs that a node refuses, as a task, a payload and fields, with what the client says of each. */
export const WRONG_JOBS = [
  ["math add", 1, {}, /"math add" is not `plugin.task`/],
  [".add", 1, {}, /is not `plugin.task`/],
  [undefined, 1, {}, /the task must be a string/],
  ["a.b", Promise.resolve(1), {}, /is a promise/],
  ["a.b", { toJSON: () => JSON.parse("{") }, {}, /the payload does not encode/],
  ["a.b", 1, { max_attempts: 3 }, /no field `max_attempts`.*maxAttempts/],
  ["a.b", 1, { delay: "10s" }, /`delay` must be a number of milliseconds/],
  ["a.b", 1, { delay: Infinity }, /100 years/],
  ["a.b", 1, { delay: 1, runAt: new Date() }, /not both/],
  ["a.b", 1, { runAt: new Date(NaN) }, /valid Date/],
  ["a.b", 1, { priority: 1.5 }, /whole number/],
  ["a.b", 1, { maxAttempts: 0 }, /from 1/],
  ["a.b", 1, { timeout: 0 }, /longer than zero/],
  ["a.b", 1, { uniqueFor: 5 }, /needs a `unique` key/],
  ["a.b", 1, { tenant: "a\n" }, /`tenant` holds a control character/],
  ["a.b", 1, { cost: 0 }, /`cost` must be a whole number from 1/],
  ["a.b", 1, { debounce: 5 }, /`debounce` needs a `unique` key/],
  ["a.b", 1, { unique: "k", debounce: 5, uniqueFor: 9 }, /`debounce` or `uniqueFor`/],
  ["a.b", 1, { unique: "k", debounce: 5, delay: 0 }, /takes no `delay` or `runAt`/],
  ["a.b", 1, { unique: "k", debounce: 5, debounceMax: 4 }, /at least as long/],
  ["a.b", 1, { unique: "k", debounceMax: 4 }, /needs `debounce`/],
  ["a.b", 1, { unique: "k", debounce: 5, expiresIn: 5 }, /expire before its `debounce`/],
  ["a.b", 1, { expiresIn: 0 }, /longer than zero/],
  ["a.b", 1, { expiresIn: 5, delay: 5 }, /expire before its `delay`/],
  ["a.b", 1, { expiresIn: 5, runAt: new Date(Date.now() + 86_400_000) }, /expire before its `runAt`/],
  ["a.b", 1, { expiresAt: new Date(5), runAt: new Date(5) }, /expire before its `runAt`/],
  ["a.b", 1, { expiresIn: 5, expiresAt: new Date() }, /not both/],
  ["a.b", 1, { expiresAt: 5 }, /valid Date/],
  ["a.b", 1, { exclusive: "node" }, /"cluster" or "partition"/],
  ["a.b", 1, { exclusive: "cluster", group: "g" }, /not both/],
  ["a.b", 1, { id: "" }, /`id` is empty/],
  ["a.b", 1, { queue: "a\nb" }, /control character/],
  ["a.b", 1, { group: "é".repeat(129) }, /258 bytes/],
  ["a.b", 1, { unique: "\ud83d" }, /half of a surrogate pair/],
  ["a.b", 1, { headers: { a: true } }, /the header "a" must be a string/],
  ["a.b", 1, { headers: new Map() }, /an object of strings, not Map/],
  ["a.b", 1, { headers: { a: "x".repeat(70_000) } }, /past the limit of 65536/],
];
