// The parts of the API's answers that the dashboard reads. /openapi.json has them in full.

type State = "scheduled" | "ready" | "running" | "retrying" | "waiting" | "parked" | "succeeded" | "dead" | "cancelled";
type Tone = "bad" | "warn" | "info" | "good" | "plain";
type Child = Node | string | number | null | undefined | false | Child[];
type Query = Record<string, string | number | null | undefined>;
type View = (status: Status, query: URLSearchParams) => Promise<Child>;

interface Status {
  now: string;
  leader: string | null;
  nodes: NodeStatus[];
  queues: QueueStatus[];
  barriers: Barrier[];
}

interface NodeStatus {
  id: string;
  name: string;
  leader: boolean;
  draining: boolean;
  version: string;
  started_at: string;
  heartbeat_at: string;
  memory_bytes: number;
  pools: Pool[];
}

interface Pool {
  partition: string;
  queues: string[];
  concurrency: number;
  running: number;
  held: string | null;
  finished: number;
  last_progress_at: string | null;
}

interface QueueStatus extends Record<State, number> {
  name: string;
  consumers: number;
  paused: boolean;
  store: string | null;
  error: string | null;
  source: { url: string; error: string | null; waiting: number } | null;
}

interface Barrier {
  job: string;
  scope: "cluster" | "partition" | "node";
  partition: string;
  node: string | null;
  raised_at: string;
  waiting_for_nodes: string[];
  waiting_for: { id: string; task: string; node: string | null; started_at: string | null }[];
}

interface PluginStatus {
  name: string;
  paused: boolean;
  pinned: string | null;
  pushed: { digest: string; at: string; verdict: "passed" | "refused" | null }[];
  nodes: PluginOnNode[];
}

interface PluginOnNode {
  node: string;
  digest: string | null;
  origin: "file" | "pushed" | null;
  app: string | null;
  tasks: string[];
  error: string | null;
  probation: { fallback: string; successes: number; needed: number; failures: number } | null;
  task_probation: { fallback: string; successes: Record<string, number>; needed: number; failures: number } | null;
  refused: { digest: string; why: string } | null;
  previous: string | null;
  kept: string[];
}

interface Job {
  /** Also `payload` and `result`, each in one of its three forms. */
  [field: string]: unknown;
  id: string;
  task: string;
  queue: string;
  state: State;
  attempt: number;
  max_attempts: number | null;
  error: string | null;
  waiting_for: { reason: string; message: string; job: string | null; until: string | null } | null;
  tenant: string | null;
  group: string | null;
  priority: number;
  unique: string | null;
  exclusive: string | null;
  timeout: string | null;
  headers: Record<string, string>;
  node: string | null;
  plugin_digest: string | null;
  parent: string | null;
  follow_ups: { count: number; first: string[]; then: string | null } | null;
  awaited: Record<string, number> | null;
  progress: { done: number; total: number } | null;
  enqueued_at: string;
  run_at: string | null;
  started_at: string | null;
  finished_at: string | null;
  usage: { attempt: number; cpu_micros: number; host_wait_micros: number; peak_memory_bytes: number }[];
  failures: { attempt: number; at: string; error: string }[];
  log: { attempt: number; at: string; level: string; message: string }[];
  steps?: { name: string; [field: string]: unknown }[];
}

interface JobPage {
  jobs: Job[];
  next: string | null;
}

/** The answer to a bulk action's dry run with `list`. */
interface BulkMatches {
  count: number;
  ids: string[];
}

interface BulkOutcome {
  count: number;
  /** How many more matches were not retried, because other jobs hold their unique keys. */
  unique_key_held?: number;
}

interface Cause {
  task: string;
  cause: string;
  count: number;
  first_at: string;
  last_at: string;
  last_job: string;
  last_error: string;
  last_digest: string | null;
}

interface ErrorPage {
  errors: Cause[];
  next: string | null;
}

interface GroupStatus {
  queue: string;
  group: string;
  length: number;
  longer: boolean;
  head: { id: string; task: string; state: State; error: string | null } | null;
}

interface GroupList {
  groups: GroupStatus[];
  partial: boolean;
}

interface Schedule {
  name: string;
  active: boolean;
  paused: boolean;
  cron: string;
  zone: string;
  task: string;
  queue: string;
  next_run: string | null;
  last_run: { enqueued_at: string; job: string } | null;
  skipped: number;
}

type Measure = "succeeded" | "failed" | "dead" | "ready" | "retrying" | "running" | "run_p50" | "run_p95" | "wait_p95";
type Point = Record<Measure, number | null> & { at: string; seconds: number };

interface Chart {
  now: string;
  points: Point[];
}

/** Something that an operator should know, and the step that mends it. */
interface Finding {
  key: string;
  tone: Tone;
  title: Child;
  detail?: Child;
  actions?: Child;
}
