// The tenants of a fake client: their limits and pauses, which are recorded and hold back no job.

import { hasEnded } from "../client/handle.js";
import { refusal } from "../client/new-job.js";

/** @import { ShownJob } from "./client-node.js" */

/**
 * What an operator has set for a tenant, in the API's form. A pause with no end lasts until `Infinity`.
 * @typedef {{ queue: string, tenant: string, limits: object, pausedUntil: number }} Controls
 */

const DEFAULT_LIMIT = 50;

export class FakeTenants {
  /** @type {Map<string, Controls>} */
  #controls = new Map();

  /**
   * @param {string} queue
   * @param {string} tenant
   * @param {string} action
   * @param {Record<string, any>} body
   */
  change(queue, tenant, action, { reset, for: period, ...limits }) {
    const controls = this.#controlsOf(queue, tenant);
    if (action === "limit") controls.limits = { ...(!reset && controls.limits), ...limits };
    else if (action === "pause") controls.pausedUntil = period ? Date.now() + parseInt(period) : Infinity;
    else controls.pausedUntil = 0;
    const done = action === "limit" ? "has new limits" : `is ${action}d`;
    return { done: `tenant ${tenant} of queue ${queue} ${done}` };
  }

  /**
   * @param {ShownJob[]} jobs
   * @param {URLSearchParams} filters
   */
  list(jobs, filters) {
    const unknown = [...filters.keys()].find((name) => !["queue", "tenant", "limit"].includes(name));
    if (unknown) throw refusal(`tenants are filtered by queue, tenant and limit, not \`${unknown}\``);
    const live = jobs.filter((job) => job.tenant !== null && !hasEnded(job));
    for (const { queue, tenant } of live) this.#controlsOf(queue, tenant);
    const tenants = [...this.#controls.values()]
      .filter(({ queue }) => queue === (filters.get("queue") ?? queue))
      .filter(({ tenant }) => tenant === (filters.get("tenant") ?? tenant))
      .map((controls) => shownTenant(controls, live))
      .filter(({ backlog, overridden, paused }) => backlog > 0 || overridden || paused)
      .toSorted((a, b) => b.backlog - a.backlog || compare(a.queue, b.queue) || compare(a.tenant, b.tenant));
    return { tenants: tenants.slice(0, Number(filters.get("limit") ?? DEFAULT_LIMIT)), total: tenants.length };
  }

  /**
   * @param {string} queue
   * @param {string} tenant
   */
  #controlsOf(queue, tenant) {
    const key = `${queue}\n${tenant}`;
    const controls = this.#controls.get(key) ?? { queue, tenant, limits: {}, pausedUntil: 0 };
    this.#controls.set(key, controls);
    return controls;
  }
}

/**
 * @param {Controls} controls
 * @param {ShownJob[]} live The jobs of all tenants that have not ended, oldest first.
 */
function shownTenant({ queue, tenant, limits, pausedUntil }, live) {
  const own = live.filter((job) => job.queue === queue && job.tenant === tenant);
  const ready = own.filter((job) => job.state === "ready");
  const paused = pausedUntil > Date.now();
  return {
    queue,
    tenant,
    backlog: own.length,
    ready: ready.length,
    running: 0,
    waiting_since: ready[0]?.enqueued_at ?? null,
    concurrency: null,
    rate: null,
    weight: 1,
    ...limits,
    overridden: Object.keys(limits).length > 0,
    paused,
    paused_until: paused && pausedUntil !== Infinity ? new Date(pausedUntil) : null,
    throttled_until: null,
  };
}

/**
 * @param {string} a
 * @param {string} b
 */
const compare = (a, b) => Number(a > b) - Number(a < b);
