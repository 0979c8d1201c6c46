// The requests that change a tenant. Each sets a value, so it is safe to send again when its answer is lost.

import { readTenantChange } from "./answers.js";
import { duration, positiveInteger, refusal, refuseUnknown, refusingInvalid, wellFormed } from "./new-job.js";
import { pathSegment } from "./requests.js";

/** @import { PauseOptions, TenantLimits } from "./types.js" */

/**
 * @param {string} queue
 * @param {string} tenant
 * @param {TenantLimits} limits
 */
export function limitRequest(queue, tenant, { concurrency, rate, weight, reset, ...unknown }) {
  refuseUnknown(unknown, "concurrency, rate, weight and reset");
  if (reset != null && typeof reset !== "boolean") throw refusal("`reset` must be true or false");
  if ((concurrency ?? rate ?? weight) == null && !reset) {
    throw refusal("give a `concurrency`, a `rate`, a `weight` or `reset`");
  }
  return changeRequest(queue, tenant, "limit", {
    ...(concurrency != null && { concurrency: positiveInteger(concurrency, "`concurrency`") }),
    ...(rate != null && { rate: wellFormed(rate, "`rate`") }),
    ...(weight != null && { weight: positiveInteger(weight, "`weight`") }),
    ...(reset && { reset }),
  });
}

/**
 * @param {string} queue
 * @param {string} tenant
 * @param {PauseOptions} options
 */
export function pauseRequest(queue, tenant, { for: period, ...unknown }) {
  refuseUnknown(unknown, "for");
  const body = period == null ? {} : { for: refusingInvalid(() => duration(period, "`for`", 1)) };
  return changeRequest(queue, tenant, "pause", body);
}

/**
 * @param {string} queue
 * @param {string} tenant
 */
export function resumeRequest(queue, tenant) {
  return changeRequest(queue, tenant, "resume");
}

/**
 * @param {string} queue
 * @param {string} tenant
 * @param {string} action
 * @param {object} [body]
 */
function changeRequest(queue, tenant, action, body) {
  const path = `/v1/queues/${pathSegment(queue, "the queue")}/tenants/${pathSegment(tenant, "the tenant")}/${action}`;
  return { method: "POST", path, body: body && JSON.stringify(body), read: readTenantChange };
}
