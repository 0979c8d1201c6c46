// The client's types that have no code.

import type { SecureContextOptions } from "node:tls";

import type { Options } from "../src/follow-ups.js";
import type { PayloadField } from "../src/typed-tasks.js";
import type { JobHandle } from "./handle.js";

export interface ClientOptions {
  /** The node's `http.token`, or one of its `http.tokens`. By default, `THALLO_TOKEN`. */
  token?: string | undefined;
  /** The milliseconds that the node has to answer each try of a request: 5,000 by default. */
  timeout?: number | undefined;
  /** For how many milliseconds after its first failure a request is tried again: 3,000 by default, and up to 60,000. */
  retryFor?: number | undefined;
  /** For an `https:` URL: `ca`, `cert`, `key` and the like. */
  tls?: SecureContextOptions | undefined;
}

export type CallOptions = {
  /** Ends the call with the signal's reason. What the node has already been sent may still take effect. */
  signal?: AbortSignal | undefined;
};

export type ResultOptions = CallOptions & {
  /** The milliseconds to wait for the job's end. By default there is no limit. */
  timeout?: number | undefined;
};

export type SignalOptions = {
  /** A second signal to the job with the same key adds nothing. By default, each call has a key of its own. */
  key?: string | undefined;
};

export interface SignalReceipt {
  /** The job's id. */
  id: string;
  name: string;
  /** Whether the job already had a signal with the `key` that the call gave. */
  duplicate: boolean;
}

export type CancelOptions = {
  /** Also cancels the job's children and follow-ups, theirs, and so on. The job itself may then have ended. */
  children?: boolean | undefined;
};

/** The fields of a new job, as `ctx.enqueue` has them. Durations are in milliseconds. */
export type JobFields = { [Field in keyof Options]?: Options[Field] | undefined };

export type OutboxOptions = {
  /** The source's `table`: `thallo_outbox` by default. A function that inserts the row chooses the table itself. */
  table?: string | undefined;
};

/** The values of the outbox's two columns. */
export type OutboxRow = { queue: string; job: string };

/** A client of pg, a connection of mysql2, or a function that inserts the row through any other library. */
export type OutboxConnection =
  | { query(text: string, values: string[]): unknown; escapeIdentifier(name: string): string }
  | { execute(sql: string, values: string[]): unknown; beginTransaction: unknown; getConnection?: never }
  | (((row: OutboxRow) => PromiseLike<unknown>) & { raw?: never });

/** What a task takes and gives. */
export interface Task {
  payload: unknown;
  result: unknown;
}

/** Tasks by their names. */
export type TaskMap<Tasks> = { [Name in keyof Tasks]: Task };

/** The tasks of a client that was given no types. */
export type AnyTasks = Record<string, Task>;

export type { PayloadAnd } from "../src/typed-tasks.js";

/** A job for `enqueueAll`, or with fewer fields for a schedule. */
export type NewJob<Tasks extends TaskMap<Tasks> = AnyTasks, Fields = JobFields> = {
  [Name in keyof Tasks & string]: { task: Name } & Fields & PayloadField<Tasks[Name]["payload"]>;
}[keyof Tasks & string];

/** A handle for each job, with the result of its task. */
export type Handles<Tasks extends TaskMap<Tasks>, Jobs> = Jobs extends readonly unknown[]
  ? { -readonly [Index in keyof Jobs]: HandleOf<Tasks, Jobs[Index]> }
  : HandleOf<Tasks, Jobs extends Iterable<infer Each> ? Each : never>[];

type HandleOf<Tasks extends TaskMap<Tasks>, Given> = JobHandle<
  Given extends { task: infer Name extends keyof Tasks } ? Tasks[Name]["result"] : never
>;

export type JobState =
  | "scheduled"
  | "ready"
  | "running"
  | "retrying"
  | "waiting"
  | "parked"
  | "succeeded"
  | "dead"
  | "cancelled";

/** A stored job. A payload or a result is its JSON's value, `null` if it is empty, or else a `Uint8Array`. */
export interface Job {
  id: string;
  task: string;
  queue: string;
  state: JobState;
  /** The attempt that is running, or else the last one spent. */
  attempt: number;
  payload: unknown;
  /** Absent until the job has succeeded. */
  result?: unknown;
  /** Why it last failed or is parked. */
  error: string | null;
  /** Why a job that has not ended is not running. It is `null` in the lists of `jobs`. */
  waitingFor: WaitingFor | null;
  group: string | null;
  priority: number;
  unique: string | null;
  uniqueFor: number | null;
  debounce: number | null;
  debounceMax: number | null;
  tenant: string | null;
  cost: number | null;
  expiresIn: number | null;
  /** Also set for a job that was given `expiresIn`. */
  expiresAt: Date | null;
  exclusive: "cluster" | "partition" | null;
  maxAttempts: number | null;
  timeout: number | null;
  headers: Record<string, string>;
  node: string | null;
  pluginDigest: string | null;
  parent: string | null;
  followUps: { count: number; first: string[]; then?: string | null } | null;
  awaited: { succeeded: number; dead: number; cancelled: number; duplicates: number } | null;
  progress: Progress | null;
  enqueuedAt: Date;
  runAt: Date | null;
  startedAt: Date | null;
  finishedAt: Date | null;
  /** What its latest attempts used, oldest first. */
  usage: Usage[];
  failures: { attempt: number; at: Date; error: string }[];
  log: { attempt: number; at: Date; level: "error" | "warn" | "info" | "debug" | "trace"; message: string }[];
  /** The saved steps, which `jobs` leaves out. */
  steps?: { name: string; result: unknown }[];
  /** The signals that it has been sent, which `jobs` leaves out. */
  signals?: { name: string; at: Date; value: unknown }[];
  /** Its calls, each with how many children it has and the ids of the first 100. `jobs` leaves them out. */
  calls?: { name: string; count: number; first: string[] }[];
}

/** What keeps a job from starting. */
export interface WaitingFor {
  reason:
    | "time"
    | "debounce"
    | "unique_key"
    | "follow_ups"
    | "signal"
    | "children"
    | "group"
    | "queue_paused"
    | "tenant_paused"
    | "throttle"
    | "tenant_concurrency"
    | "tenant_rate"
    | "partition_rate"
    | "barrier"
    | "no_node"
    | "worker";
  /** The same as a sentence, with what would let the job start. */
  message: string;
  /** The id of the job that has to end first. */
  job: string | null;
  /** When the wait ends, if that is known. */
  until: Date | null;
}

/** What one attempt used of its node. */
export interface Usage {
  attempt: number;
  cpuMicros: number;
  /** How long the handler waited in its node: for servers, for the store, or in a sleep. */
  hostWaitMicros: number;
  /** The size of the instance's memory, which earlier jobs of a warm instance may have made grow. */
  peakMemoryBytes: number;
}

export interface Progress {
  done: number;
  total: number;
}

export type JobFilter = {
  state?: JobState | readonly JobState[] | undefined;
  queue?: string | undefined;
  /** A task, or a plugin's name for all its tasks. */
  task?: string | undefined;
  group?: string | undefined;
  tenant?: string | undefined;
  /** The id of the job whose children and follow-ups to give. */
  parent?: string | undefined;
  /** Last run by the plugin version whose digest starts so. */
  digest?: string | undefined;
  /** Enqueued, started or ended since then. */
  since?: Date | undefined;
  /** Text in the id, payload, result or error. */
  contains?: string | undefined;
  /** A cause of errors, as `GET /v1/errors` gives it. */
  cause?: string | undefined;
};

/** One tenant of one queue. */
export interface Tenant {
  queue: string;
  tenant: string;
  /** Its jobs that have not ended and are not running. */
  backlog: number;
  /** Those of them that wait only for its turn and its limits. */
  ready: number;
  running: number;
  /** When the job that is next in its line was due. */
  waitingSince: Date | null;
  /** Its own limit, or else the partition's `per_tenant`. So is `rate`. */
  concurrency: number | null;
  rate: string | null;
  weight: number;
  /** Whether an operator has set any of those three. */
  overridden: boolean;
  paused: boolean;
  /** It is `null` for a pause that lasts until it is resumed. */
  pausedUntil: Date | null;
  throttledUntil: Date | null;
}

export type TenantFilter = {
  queue?: string | undefined;
  tenant?: string | undefined;
  /** The most tenants to give: 50 by default, and up to 1,000. */
  limit?: number | undefined;
};

/** Give at least one. What is left out stays as it is. */
export type TenantLimits = {
  /** How many of its jobs may run at once, over all nodes. */
  concurrency?: number | undefined;
  /** How many may start in a period, such as `100/m`. */
  rate?: string | undefined;
  /** How many jobs it gets in each turn. */
  weight?: number | undefined;
  /** Removes what was set before. */
  reset?: boolean | undefined;
};

export type PauseOptions = {
  /** The milliseconds after which the tenant resumes by itself. */
  for?: number | undefined;
};

export interface TenantChange {
  /** What the change does, as a sentence. */
  done: string;
  /** Why it may not have the effect that was meant, as when no queue has that name. */
  warning: string | null;
}

/** The keys of a `[schedule.NAME]` table. */
export type ScheduleSettings<Tasks extends TaskMap<Tasks> = AnyTasks> = {
  /** Five fields, or six with seconds first, or `@daily` and the like. */
  cron: string;
  /** A name from the time zone database: `UTC` by default. */
  zone?: string | undefined;
  /** What a tick does if the last job has not ended: `skip` by default. */
  overlap?: "skip" | "queue" | "allow" | undefined;
  /** What becomes of ticks that were missed: `once` by default. */
  missed?: "once" | "all" | "skip" | undefined;
  /** What each tick enqueues. */
  job: NewJob<Tasks, Omit<JobFields, "id" | "runAt" | "expiresAt">>;
};

export type ScheduleFilter = {
  /** The start of the schedules' names. */
  prefix?: string | undefined;
};

/** Only a schedule whose `origin` is `store` has `overlap`, `missed` and `job`. */
export interface Schedule extends Partial<Pick<ScheduleSettings, "overlap" | "missed" | "job">> {
  name: string;
  /** Whether it comes from a configuration file, or was set at run time. */
  origin: "file" | "store";
  paused: boolean;
  cron: string;
  zone: string;
  task: string;
  queue: string;
  /** Whether a live leader runs it. */
  active: boolean;
  /** The ticks that made no job, because the last one had not ended. */
  skipped: number;
  /** The node that runs it. */
  node: string | null;
  lastRun: { tick: Date; enqueuedAt: Date; job: string } | null;
  /** It is `null` while the schedule is paused. */
  nextRun: Date | null;
  /** Set once the store's clock has gone back over ticks that had made their jobs. */
  replay?: { count: number; until: Date } | null;
}

export type EventKind = "job" | "node" | "leader" | "plugin" | "barrier" | "control";

export interface ClusterEvent {
  at: Date;
  /** `missed` stands where events may be missing: they came faster than they were read, or the connection broke. */
  kind: EventKind | "missed";
  /** What happened, such as `dead`. */
  event: string;
  node?: string;
  id?: string;
  task?: string;
  queue?: string;
  group?: string;
  attempt?: number;
  progress?: Progress;
  plugin?: string;
  /** For an operator's action over HTTP, the name of the token that it came with. */
  token?: string;
  detail?: string;
}

export type EventFilter = {
  kind?: EventKind | readonly EventKind[] | undefined;
  event?: string | readonly string[] | undefined;
  id?: string | undefined;
  queue?: string | undefined;
  /** A task, or a plugin's name for all its tasks. */
  task?: string | undefined;
  group?: string | undefined;
  node?: string | undefined;
};
