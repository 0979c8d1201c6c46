// Cancels, retries and deletes a job.
//
// These routes take no Idempotency-Key. So when an answer is lost, the job itself shows whether the request arrived.

import { readCancellation, readChange } from "./answers.js";
import { Conflict, NotFound } from "./errors.js";
import { refusal, refuseUnknown } from "./new-job.js";
import { jobPath, jobRequest } from "./requests.js";

/** @import { Transport } from "./transport.js" */
/** @import { CancelOptions, Job } from "./types.js" */

/**
 * @param {Transport} transport
 * @param {string} id
 * @param {CancelOptions} options
 * @param {AbortSignal | undefined} signal
 */
export async function cancelJob(transport, id, { children, ...unknown }, signal) {
  refuseUnknown(unknown, "children");
  if (children != null && typeof children !== "boolean") throw refusal("`children` must be true or false");
  const path = `${jobPath(id)}/cancel${children ? "?children=true" : ""}`;
  try {
    return await transport.send({ method: "POST", path, read: readCancellation, signal });
  } catch (error) {
    if (!(error instanceof Conflict && error.mayHaveActed)) throw error;
    const { state } = await transport.send(jobRequest(id, signal));
    if (state !== "cancelled") throw Object.assign(error, { mayHaveActed: false });
    return { descendants: 0 };
  }
}

/**
 * @param {Transport} transport
 * @param {string} id
 * @param {AbortSignal | undefined} signal
 */
export async function deleteJob(transport, id, signal) {
  try {
    await transport.send({ method: "DELETE", path: jobPath(id), read: readChange, signal });
  } catch (error) {
    if (!(error instanceof NotFound && error.mayHaveActed)) throw error;
  }
}

/**
 * A job that was retried may be dead again before the request is resent, and the node would then run it a third time.
 * So the job is read first, and the request is resent only while the job is as it was.
 * @param {Transport} transport
 * @param {string} id
 * @param {AbortSignal | undefined} signal
 */
export async function retryJob(transport, id, signal) {
  const read = () => transport.send(jobRequest(id, signal));
  const before = await read();
  const wasRetried = async () => {
    if (!["dead", "cancelled", "retrying"].includes(before.state)) return false;
    try {
      return fingerprint(await read()) !== fingerprint(before);
    } catch (error) {
      throw error === signal?.reason ? error : Object.assign(/** @type {Error} */ (error), { mayHaveActed: true });
    }
  };
  try {
    await transport.send({
      method: "POST",
      path: `${jobPath(id)}/retry`,
      read: readChange,
      signal,
      beforeRetry: async (failure) => {
        if (failure.mayHaveActed && (await wasRetried())) return before.state;
        // A slow node may yet act on the first request, and would then run the job twice if it got another.
        if (failure.mayStillAct) throw failure;
      },
    });
  } catch (error) {
    // The first request may have been slow, and have arrived just before the second.
    if (!(error instanceof Conflict && error.mayHaveActed && (await wasRetried()))) throw error;
  }
}

/** @param {Job} job */
function fingerprint({ state, attempt, runAt, startedAt, finishedAt }) {
  return JSON.stringify([state, attempt, runAt, startedAt, finishedAt]);
}
