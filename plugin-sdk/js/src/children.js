// Jobs whose results another job reads: the children of a call, and the follow-ups that a `then` job has waited for.

import { decoder, jsonOrBytes, text } from "./codec.js";
import { ChildError, Invalid, Waiting } from "./errors.js";
import { encodeFollowUp } from "./follow-ups.js";

/** @import { Ended } from "thallo:plugin/children@1.1.0" */
/** @import { Link } from "./link.js" */
/** @import { ChildEnd, ChildOptions } from "./typed-tasks.js" */

/**
 * @param {Link} link
 * @param {{ task: string }} parent
 * @param {string} name
 * @param {Iterable<{ task: string, payload?: unknown } & ChildOptions>} jobs
 * @returns {ChildEnd[]}
 */
export function callChildren(link, parent, name, jobs) {
  const call = `the call ${JSON.stringify(text(name, "a call's name"))}`;
  const misuse = () => new Invalid(`${call} takes a list of jobs, each as \`{ task, payload, ...options }\``);
  if (typeof jobs?.[Symbol.iterator] !== "function") throw misuse();
  const children = Array.from(jobs, (given) => {
    if (typeof given !== "object" || given === null) throw misuse();
    const { task, payload, ...options } = given;
    const [job, bytes] = encodeFollowUp(parent, task, payload, options);
    return { job, payload: bytes };
  });
  const ends = link.call((host) => host.children.call(name, children));
  if (!ends) throw new Waiting(call);
  return ends.map(toChildEnd);
}

/**
 * @param {Link} link
 * @returns {Generator<ChildEnd, void, undefined>}
 */
export function* readResults(link) {
  for (let start = 0n; ; ) {
    const page = link.call((host) => host.children.results(start));
    if (page.length === 0) return;
    for (const ended of page) yield toChildEnd(ended);
    start += BigInt(page.length);
  }
}

/**
 * @param {Ended} ended
 * @returns {ChildEnd}
 */
function toChildEnd({ id, state, value }) {
  if (state === "succeeded") return { id, state, result: jsonOrBytes(value) };
  return { id, state, error: new ChildError(id, state, decoder.decode(value)) };
}
