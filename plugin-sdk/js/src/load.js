// Runs the plugin's top-level code.
//
// The build tries it first. If it asks nothing of the node, the build saves the memory that results. If it does,
// for `process.env` or the time say, the build saves the memory from before it, and each instance runs it in its first job.

import { takeOutput } from "./console.js";
import { native } from "./engine/native.js";
import { Fatal } from "./errors.js";
import { runWithoutWaiting } from "./loop.js";
import { explain } from "./report.js";
import { findTasks } from "./tasks.js";
import { schedule } from "./timers.js";

/**
 * What came of trying top-level code.
 * @typedef {object} Trial
 * @property {[string, string][]} tasks Each task, and the export behind it.
 * @property {boolean} hasRun Whether it ran to its end.
 * @property {string} [error]
 * @property {boolean} [isCertain] Whether the error would come with any environment.
 * @property {string[]} output What it logged.
 */

/** @type {() => Record<string, any>} */
let exported = () => ({});
/** @type {Map<string, string>} */
let tasks = new Map();
let hasRun = false;

export const isLoaded = () => hasRun;
export const taskNames = () => [...tasks.keys()];

/** @param {typeof exported} getExports */
export function setExports(getExports) {
  exported = getExports;
}

export async function load() {
  schedule.setLoading(true);
  try {
    await import("./plugin.js");
    hasRun = true;
  } finally {
    schedule.setLoading(false);
  }
}

/** @param {string} task */
export function findHandler(task) {
  const handler = tasks.has(task) && exported()[tasks.get(task) ?? ""];
  if (typeof handler !== "function") throw new Fatal(`the plugin has no task ${JSON.stringify(task)}`);
  return handler;
}

native.build = {
  /** @returns {Trial} */
  tryTopLevel() {
    const outcome = runWithoutWaiting(load);
    /** @type {Trial} */
    const trial = { tasks: [], hasRun, output: takeOutput() };
    if (outcome && "error" in outcome)
      Object.assign(trial, { error: explain(outcome.error), isCertain: isCertain(outcome.error) });
    try {
      trial.tasks = [...findTasks(exported() ?? {}, hasRun)];
    } catch (error) {
      Object.assign(trial, { error: trial.error ?? /** @type {Error} */ (error).message, isCertain: true });
    }
    return trial;
  },

  /** @param {[string, string][]} found */
  finish(found) {
    tasks = new Map(found);
    takeOutput({ isLast: true });
  },
};

/**
 * Whether the error comes of something that the platform lacks, and not of the build's empty environment.
 * @param {any} error
 */
function isCertain(error) {
  if (["MODULE_NOT_FOUND", "ERR_FEATURE_UNAVAILABLE_ON_PLATFORM"].includes(error?.code)) return true;
  return error instanceof ReferenceError || error?.message === "parent class must be constructor";
}
