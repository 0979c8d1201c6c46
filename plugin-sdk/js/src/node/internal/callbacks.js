// Nothing runs in the background here. A function with a callback does its work in a later turn of the loop.

import { invalidType } from "./errors.js";

/**
 * @param {(...values: any[]) => any} work
 * @param {(result: any, values: any[]) => unknown[]} [spread] What the callback gets after the error.
 */
export function withCallback(work, spread = (result) => (result === undefined ? [] : [result])) {
  /** @param {any[]} values */
  return (...values) => {
    const done = values.pop();
    if (typeof done !== "function") throw invalidType("callback", "of type function", done);
    setImmediate(() => {
      let results;
      try {
        results = spread(work(...values), values);
      } catch (error) {
        return done(error);
      }
      done(null, ...results);
    });
  };
}

/**
 * Runs a step of a stream, and tells the stream how it went.
 * @param {() => unknown} step
 * @param {(error?: any) => void} done
 */
export function report(step, done) {
  try {
    step();
  } catch (error) {
    return done(error);
  }
  done();
}
