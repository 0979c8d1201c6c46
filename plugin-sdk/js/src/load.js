// Runs the plugin's top-level code.
//
// The build tries it first. If it asks nothing of the node, the build saves the memory that results. If it does,
// for `process.env` or the time say, the build saves the memory from before it, and each instance runs it in its first job.

import { takeOutput } from "./console.js";
import { native } from "./engine/native.js";
import { Fatal, Retry } from "./errors.js";
import { runWithoutWaiting } from "./loop.js";
import { explain } from "./report.js";
import { findTasks, isBatch } from "./tasks.js";
import { schedule } from "./timers.js";

/**
 * What came of trying top-level code.
 * @typedef {object} Trial
 * @property {[string, string][]} tasks Each task, and the export behind it.
 * @property {string[]} batchExports The exports that are batch handlers.
 * @property {string[]} unreachedExports Those that have no value, since top-level code stopped before them.
 * @property {boolean} hasRun Whether it ran to its end.
 * @property {string} [error]
 * @property {boolean} [isCertain] Whether the error would come with any environment.
 * @property {string[]} output What it logged.
 */

/** @type {() => Record<string, any>} */
let exported = () => ({});
/** @type {Map<string, string>} */
let tasks = new Map();
/** @type {Set<string>} */
let batchExports = new Set();
let hasRun = false;

export const isLoaded = () => hasRun;
export const taskNames = () => [...tasks.keys()];
/** @param {string} task */
export const takesBatches = (task) => batchExports.has(tasks.get(task) ?? "");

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

/**
 * @param {string} task
 * @returns {import("./tasks.js").Handler | import("./batch.js").BatchHandler}
 */
export function findHandler(task) {
  const handler = tasks.has(task) && exported()[tasks.get(task) ?? ""];
  if (typeof handler !== "function") throw new Fatal(`the plugin has no task ${JSON.stringify(task)}`);
  if (isBatch(handler) !== takesBatches(task)) {
    // The job is not at fault, so it keeps its attempts for a plugin that is built again.
    const [now, then] = isBatch(handler) ? ["is", "was not"] : ["is not", "was"];
    throw new Retry(
      `the task ${JSON.stringify(task)} ${now} a batch handler, but ${then} one during the build. Write a batch handler ` +
        "as `export const index = batch(...)`, whatever the environment is",
    );
  }
  return handler;
}

native.build = {
  /** @returns {Trial} */
  tryTopLevel() {
    const outcome = runWithoutWaiting(load);
    /** @type {Trial} */
    const trial = { tasks: [], batchExports: [], unreachedExports: [], hasRun, output: takeOutput() };
    if (outcome && "error" in outcome)
      Object.assign(trial, { error: explain(outcome.error), isCertain: isCertain(outcome.error) });
    try {
      const values = exported() ?? {};
      trial.tasks = [...findTasks(values, hasRun)];
      trial.batchExports = Object.keys(values).filter((name) => isBatch(values[name]));
      trial.unreachedExports = trial.tasks.flatMap(([, name]) => (values[name] === undefined ? name : []));
    } catch (error) {
      Object.assign(trial, { error: trial.error ?? /** @type {Error} */ (error).message, isCertain: true });
    }
    return trial;
  },

  /** @param {Pick<Trial, "tasks" | "batchExports">} found */
  finish(found) {
    tasks = new Map(found.tasks);
    batchExports = new Set(found.batchExports);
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
