// What becomes of sockets between jobs.
//
// A connection ends with its job. To a pool it looks closed by the server, so the pool makes a new one. That is sound
// only while the library has no commands of the job left to send, and no retry timer, which would end with the job.
// In those cases the instance is retired, and the next job starts with new pools.

import { host } from "../../host.js";
import { hooks, isInJob, onJobEnd, onJobStart } from "../../loop.js";

/** How long a handler waits for clients that connect by themselves, in milliseconds. */
const MAX_START_WAIT = 250;
/** More of those than this means that each job makes a client and never closes it. */
const MAX_STANDING = 8;

/** @typedef {{ isBusy(): boolean, closesSoon(): boolean, hangUp(): void }} Held */

/** @type {Set<Held>} */
const open = new Set();
/** @type {WeakSet<Held>} Those that top-level code or a reconnecting client opened, and no handler. */
const standing = new WeakSet();
/** @type {(() => void)[]} */
const postponed = [];
/** @type {(() => void)[]} */
const firstHooks = [];
let isHandlerRunning = false;

onJobStart(() => {
  for (const connect of postponed.splice(0)) connect();
});

// A client that is still logging in when a short job ends would look busy, and cost the instance.
hooks.beforeHandler = async () => {
  if (open.size > MAX_STANDING) host.instance.retire();
  const deadline = performance.now() + MAX_START_WAIT;
  while ([...open].some((held) => held.isBusy()) && performance.now() < deadline)
    await new Promise((done) => setTimeout(done, 1));
  isHandlerRunning = true;
};

onJobEnd(() => {
  isHandlerRunning = false;
  for (const hook of firstHooks) hook();
  if ([...open].some((held) => held.isBusy() && !held.closesSoon())) host.instance.retire();
  for (const held of open) held.hangUp();
});

/** @param {() => void} hook Runs when a job ends, before anything hears that a socket has closed. */
export const beforeSocketsClose = (hook) => void firstHooks.push(hook);

/** @param {() => void} connect A library that reconnects as a job ends gets its connection in the next job. */
export function whenInJob(connect) {
  if (isInJob()) connect();
  else postponed.push(connect);
}

/** @param {Held} held */
export function hold(held) {
  open.add(held);
  if (!isHandlerRunning) standing.add(held);
}

/**
 * @param {Held} held
 * @param {"failed" | "closed by the server"} [loss] Set if the library did not close it, and so may try again.
 */
export function release(held, loss) {
  open.delete(held);
  if (isInJob() && (loss === "failed" || (loss && standing.has(held)))) host.instance.retire();
}
