// The exports of the world `thallo:plugin`.

import "./globals.js";
import "thallo-globals";
import "thallo-named";
import { signatures } from "thallo-exports";
import { serveBatch } from "./batch.js";
import { Context } from "./context.js";
import { bindExports } from "./engine/bindings.js";
import { failure } from "./failure.js";
import { host } from "./host.js";
import { Link } from "./link.js";
import { findHandler, isLoaded, load, takesBatches, taskNames } from "./load.js";
import { endJob, hooks, runJob } from "./loop.js";
import { isBatch, serve } from "./tasks.js";

bindExports(signatures, { tasks, run });

function tasks() {
  for (const task of taskNames().filter(takesBatches)) host.batch.declare(task);
  return taskNames();
}

/**
 * @param {string} task
 * @param {Uint8Array} payload
 */
function run(task, payload) {
  const link = new Link(host);
  const outcome = runJob(async () => {
    if (!isLoaded()) await load();
    if (hooks.beforeHandler) await hooks.beforeHandler();
    const handler = findHandler(task);
    return await (isBatch(handler) ? serveBatch(handler, link) : serve(handler, new Context(link), payload));
  });
  link.close();
  // Top-level code cannot run twice, so only a new instance can try it again.
  if (!isLoaded()) host.instance.retire();
  if ("error" in outcome) {
    endJob(true);
    return { tag: "err", val: runFailure(outcome.error, outcome.origin) };
  }
  const { value } = outcome;
  endJob(Array.isArray(value) && value.some((item) => "error" in item));
  if (!Array.isArray(value)) return { tag: "ok", val: value };
  host.batch.finish(
    value.map((item) => ("error" in item ? failure(item.error, "") : { tag: "succeeded", val: item.value })),
  );
  return { tag: "ok", val: new Uint8Array() };
}

/**
 * The failure for `run` to give. It has no case for a throttle, which is a snooze that the node is told of beforehand.
 * @param {unknown} error
 * @param {string | undefined} origin
 */
function runFailure(error, origin) {
  const failed = failure(error, origin ? `${origin}: ` : "");
  if (failed.tag !== "throttle") return failed;
  host.tenant.throttle();
  return { tag: "snooze", val: failed.val };
}
