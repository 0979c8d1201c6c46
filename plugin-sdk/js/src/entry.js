// The exports of the world `thallo:plugin`.

import { clearTimers } from "./timers.js";
// After the timers, in case a library keeps `setTimeout` in a variable.
import * as plugin from "thallo-plugin";
import { Context } from "./context.js";
import { Fatal, Invalid, Retry, Snooze, TooLarge } from "./errors.js";
import { host } from "./host.js";
import { Link } from "./link.js";
import { captureConsole, explain } from "./report.js";
import { findTasks, serve } from "./tasks.js";

const handlers = findTasks(plugin);
let isFirstJob = true;

export function tasks() {
  return [...handlers.keys()];
}

/**
 * @param {string} task
 * @param {Uint8Array} payload
 */
export async function run(task, payload) {
  if (isFirstJob) captureConsole(host);
  isFirstJob = false;
  const link = new Link(host);
  try {
    const handler = handlers.get(task);
    if (!handler) throw new Fatal(`the plugin has no task ${JSON.stringify(task)}`);
    return await serve(handler, new Context(link), payload);
  } catch (error) {
    throw Object.assign(new Error("the job failed"), { payload: failure(error) });
  } finally {
    link.close();
    clearTimers();
  }
}

/** @param {unknown} error */
function failure(error) {
  if (error instanceof Snooze) return { tag: "snooze", val: BigInt(error.delay) };
  if (error instanceof Fatal) return { tag: "fatal", val: error.message };
  if (error instanceof Invalid || error instanceof TooLarge) return { tag: "fatal", val: explain(error) };
  if (!(error instanceof Retry)) return { tag: "retry", val: { message: explain(error) } };
  const afterMs = error.after === undefined ? undefined : BigInt(error.after);
  return { tag: "retry", val: { message: error.message, afterMs } };
}
