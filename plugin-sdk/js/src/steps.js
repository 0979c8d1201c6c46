// Results that later attempts reuse. The node holds the rules of steps, and this tells it when one is running.

import { encoder, fromJson, parseJson, text, toSavedJson } from "./codec.js";

/**
 * How an error speaks of a step's result.
 * @param {string} name
 */
export function resultOfStep(name) {
  return `the result of the step ${JSON.stringify(text(name, "a step's name"))}`;
}

/**
 * The engine cannot tell which step an async function belongs to. So a step counts as running until its work has
 * settled, for all of the job's code.
 * @param {import("./link.js").Link} link
 * @param {string} name
 * @param {() => unknown} work
 */
export async function runStep(link, name, work) {
  const what = resultOfStep(name);
  const saved = link.call((host) => host.workflow.beginStep(name));
  if (saved) return fromJson(saved, what);
  link.call((host) => host.workflow.enterStep(name));
  try {
    const json = toSavedJson(await work(), what);
    link.call((host) => host.steps.save(name, encoder.encode(json)));
    // The first attempt decodes too, so that every attempt sees the same value.
    return parseJson(json);
  } finally {
    link.call((host) => host.workflow.leaveStep(name));
  }
}
