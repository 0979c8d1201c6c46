// How a handler ends without a result, and why a call on the node failed.

/** Ends the job as dead, whatever attempts it has left. */
export class Fatal extends Error {
  name = "Fatal";
}

/** Fails the attempt. */
export class Retry extends Error {
  name = "Retry";

  /**
   * @param {string} message
   * @param {{ after?: number }} [options] `after`: milliseconds until the next attempt, in place of the backoff.
   */
  constructor(message, { after } = {}) {
    super(message);
    this.after = after === undefined ? undefined : millis(after, "`after`");
  }
}

/** Runs the job again later, with no attempt spent. A `catch` around `ctx.wait` must throw it on. */
export class Snooze extends Error {
  name = "Snooze";

  /** @param {number} delay In milliseconds. */
  constructor(delay) {
    super(`snoozed for ${delay} ms`);
    this.delay = millis(delay, "a snooze");
  }
}

/** Snoozes the job, and holds the other jobs of its tenant for as long. It is for a server's 429. */
export class Throttle extends Snooze {
  name = "Throttle";

  /** @param {number} delay In milliseconds. */
  constructor(delay) {
    super(delay);
    this.message = `throttled for ${delay} ms`;
  }
}

/** The job must wait for a signal or for children. The attempt ends as that wait, even if the handler catches this. */
export class Waiting extends Snooze {
  name = "Waiting";

  /** @param {string} what What the job waits for. */
  constructor(what) {
    super(0);
    this.message = `waiting for ${what}`;
  }
}

const WITHOUT_ERROR = { cancelled: "it was cancelled", duplicate: "another job had its `id` or `unique` key" };

/** A child or a follow-up did not succeed. Uncaught, the job is dead, since a retry would get the same. */
export class ChildError extends Error {
  name = "ChildError";

  /**
   * @param {string} id
   * @param {"dead" | "cancelled" | "duplicate"} state
   * @param {string} error The error of a dead job, which becomes the `message`.
   */
  constructor(id, state, error) {
    super(state === "dead" ? error : WITHOUT_ERROR[state]);
    this.id = id;
    this.state = state;
  }

  /** @override */
  toString() {
    return `${this.name}: job ${this.id} ${this.state === "dead" ? "is dead" : "has no result"}: ${this.message}`;
  }
}

/** The node did not do what the handler asked. */
export class HostError extends Error {}

/** The configuration does not grant it, and the message names the key to add. Uncaught, the job retries. */
export class Denied extends HostError {
  name = "Denied";
}

/** The request is wrong, and would be on any attempt. Uncaught, the job is dead. */
export class Invalid extends HostError {
  name = "Invalid";
}

/** It is past a limit, which the message names. Uncaught, the job is dead. */
export class TooLarge extends HostError {
  name = "TooLarge";
}

/** A server failed or refused. Uncaught, the job retries. */
export class Failed extends HostError {
  name = "Failed";
}

/**
 * Whole milliseconds, rounded up so that nothing happens early.
 * @param {unknown} duration
 * @param {string} what
 */
export function millis(duration, what) {
  if (typeof duration !== "number" || Number.isNaN(duration)) {
    throw new Invalid(`${what} must be a number of milliseconds, not ${JSON.stringify(duration)}`);
  }
  return Math.min(Math.max(Math.ceil(duration), 0), Number.MAX_SAFE_INTEGER);
}
