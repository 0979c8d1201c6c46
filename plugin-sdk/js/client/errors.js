// Why a call of the client failed.

/** @import { JobHandle } from "./handle.js" */
/** @import { Job, NewJob } from "./types.js" */

/** The base of the client's errors. A fault in the node itself, with the code `internal`, has no subclass. */
export class ThalloError extends Error {
  name = "ThalloError";

  /**
   * After `enqueueAll`: the handles of the jobs that were stored, in order.
   * @type {JobHandle[]}
   */
  stored = [];
  /**
   * After `enqueueAll`: the jobs that were refused because their ids belong to other tasks, each with the reason.
   * @type {{ index: number, message: string }[]}
   */
  conflicts = [];
  /**
   * The jobs that may or may not be stored. Each has an id, so `enqueueAll` can send them again.
   * @type {NewJob<any>[]}
   */
  inDoubt = [];

  /**
   * @param {string} message
   * @param {{ cause?: unknown, code?: string, mayHaveActed?: boolean, mayStillAct?: boolean }} [details]
   */
  constructor(message, { cause, code, mayHaveActed = false, mayStillAct = false } = {}) {
    super(message, cause === undefined ? undefined : { cause });
    /** The API's code, such as `store_unavailable`, if the error is a node's answer. */
    this.code = code;
    /** Whether a node may have done what was asked, though it did not confirm it. */
    this.mayHaveActed = mayHaveActed;
    /** Whether the request timed out, so that a slow node may act on it yet. */
    this.mayStillAct = mayStillAct;
    // A logger that prints the error should not print jobs and their payloads with it.
    for (const list of ["stored", "conflicts", "inDoubt"]) Object.defineProperty(this, list, { enumerable: false });
  }
}

/** No node answered. */
export class Unreachable extends ThalloError {
  name = "Unreachable";
}

/** The node answered that it cannot serve: it is starting or busy, or its store is away, full or damaged. */
export class Unavailable extends ThalloError {
  name = "Unavailable";
}

/** The token is missing, is wrong or does not allow the call, or the node does not serve this caller without one. */
export class Unauthorized extends ThalloError {
  name = "Unauthorized";
}

/** The job or the request is wrong, or is past a limit. Sending it again will not help. */
export class Refused extends ThalloError {
  name = "Refused";
}

/** The job's state does not allow the change, another job has its id or its `unique` key, or the schedule is a file's. */
export class Conflict extends ThalloError {
  name = "Conflict";
}

/** The store has no job with this id, or no schedule with this name. */
export class NotFound extends ThalloError {
  name = "NotFound";
}

/** Something answered, but not as Thallo does. The URL is wrong, or a proxy is in the way. */
export class UnexpectedAnswer extends ThalloError {
  name = "UnexpectedAnswer";
}

/** The job had not ended when the `timeout` of `result` ran out. It goes on. */
export class ResultTimeout extends ThalloError {
  name = "ResultTimeout";
}

/** The job has ended without a result. */
export class JobFailed extends ThalloError {
  name = "JobFailed";

  /**
   * @param {string} message
   * @param {Job} job
   */
  constructor(message, job) {
    super(message);
    /** The job as it ended. */
    this.job = job;
    Object.defineProperty(this, "job", { enumerable: false });
  }
}

/** The job has ended with a fatal error, or is out of attempts. */
export class JobDead extends JobFailed {
  name = "JobDead";
}

/** The job was cancelled. */
export class JobCancelled extends JobFailed {
  name = "JobCancelled";
}

/** The signal of `enqueueAll` aborted after some of its jobs were stored. `cause` is the signal's reason. */
export class AbortError extends ThalloError {
  name = "AbortError";
}

/** @param {string} message */
export function conflict(message) {
  return new Conflict(message, { code: "conflict" });
}

/**
 * The same failure for another caller, who may add to it.
 * @param {ThalloError} error
 * @param {{ message?: string, mayHaveActed?: boolean }} [changes]
 */
export function copyError(error, { message = error.message, mayHaveActed = error.mayHaveActed } = {}) {
  const Class = /** @type {typeof ThalloError} */ (error.constructor);
  const mayStillAct = mayHaveActed && error.mayStillAct;
  return new Class(message, { cause: error.cause, code: error.code, mayHaveActed, mayStillAct });
}
