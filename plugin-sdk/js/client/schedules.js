// The requests that read and change one schedule.

import { readSchedule, readScheduleRun } from "./answers.js";
import { NotFound } from "./errors.js";
import { encodeScheduledJob, refuseUnknown, wellFormed } from "./new-job.js";
import { pathSegment } from "./requests.js";

/** @import { Request, Transport } from "./transport.js" */
/** @import { ScheduleSettings } from "./types.js" */

/** @param {string} name */
export function getScheduleRequest(name) {
  return { method: "GET", path: schedulePath(name), read: readSchedule };
}

/**
 * It is safe to send again, since a schedule whose times are unchanged keeps its place.
 * @param {string} name
 * @param {ScheduleSettings<any>} settings
 */
export function setScheduleRequest(name, { cron, zone, overlap, missed, job, ...unknown }) {
  refuseUnknown(unknown, "cron, zone, overlap, missed and job");
  const optional = Object.entries({ zone, overlap, missed }).filter(([, value]) => value != null);
  const texts = [["cron", cron], ...optional].map(([key, value]) => `"${key}":${JSON.stringify(wellFormed(value, `\`${key}\``))}`);
  const body = `{${texts.join(",")},"job":${encodeScheduledJob(job)}}`;
  return { method: "PUT", path: schedulePath(name), body, read: readSchedule };
}

/**
 * @param {string} name
 * @param {"pause" | "resume"} action
 */
export function changeScheduleRequest(name, action) {
  return { method: "POST", path: `${schedulePath(name)}/${action}`, read: readSchedule };
}

/**
 * Each request that arrives makes a job, so it is sent again only if it cannot have arrived.
 * @param {string} name
 * @returns {Request<string>}
 */
export function runScheduleRequest(name) {
  return {
    method: "POST",
    path: `${schedulePath(name)}/run`,
    read: readScheduleRun,
    beforeRetry(failure) {
      if (failure.mayHaveActed) throw failure;
    },
  };
}

/**
 * @param {Transport} transport
 * @param {string} name
 * @param {AbortSignal | undefined} signal
 */
export async function deleteSchedule(transport, name, signal) {
  try {
    await transport.send({ method: "DELETE", path: schedulePath(name), read: readSchedule, signal });
  } catch (error) {
    // An earlier request, whose answer was lost, has deleted it.
    if (!(error instanceof NotFound && error.mayHaveActed)) throw error;
  }
}

/** @param {string} name */
function schedulePath(name) {
  return `/v1/schedules/${pathSegment(name, "the schedule's name")}`;
}
