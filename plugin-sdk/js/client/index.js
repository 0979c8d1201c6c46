// Enqueue Thallo jobs from an application, and wait for their results.

export { Client } from "./client.js";
export { AbortError, Conflict, JobCancelled, JobDead, JobFailed, NotFound, Refused, ResultTimeout } from "./errors.js";
export { ThalloError, Unauthorized, Unavailable, UnexpectedAnswer, Unreachable } from "./errors.js";
export { JobHandle } from "./handle.js";

/** @import * as types from "./types.js" */

/** @typedef {types.AnyTasks} AnyTasks */
/** @typedef {types.CallOptions} CallOptions */
/** @typedef {types.CancelOptions} CancelOptions */
/** @typedef {types.ClientOptions} ClientOptions */
/** @typedef {types.ClusterEvent} ClusterEvent */
/** @typedef {types.EventFilter} EventFilter */
/** @typedef {types.Job} Job */
/** @typedef {types.JobFields} JobFields */
/** @typedef {types.JobFilter} JobFilter */
/** @typedef {types.JobState} JobState */
/** @typedef {types.OutboxConnection} OutboxConnection */
/** @typedef {types.OutboxRow} OutboxRow */
/** @typedef {types.ResultOptions} ResultOptions */
/** @typedef {types.Schedule} Schedule */
/** @typedef {types.ScheduleFilter} ScheduleFilter */
/** @typedef {types.SignalOptions} SignalOptions */
/** @typedef {types.SignalReceipt} SignalReceipt */
/** @typedef {types.Tenant} Tenant */
/** @typedef {types.TenantChange} TenantChange */
/** @typedef {types.TenantFilter} TenantFilter */
/** @typedef {types.TenantLimits} TenantLimits */
/** @typedef {types.Usage} Usage */
/** @typedef {types.WaitingFor} WaitingFor */

/**
 * @template {types.TaskMap<Tasks>} [Tasks=types.AnyTasks]
 * @typedef {types.NewJob<Tasks>} NewJob
 */

/**
 * @template {types.TaskMap<Tasks>} [Tasks=types.AnyTasks]
 * @typedef {types.ScheduleSettings<Tasks>} ScheduleSettings
 */

/**
 * @template Module
 * @template {string} Name
 * @typedef {import("./handler-types.js").TaskOf<Module, Name>} TaskOf
 */
