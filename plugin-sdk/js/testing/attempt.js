// Runs a handler once, through the real SDK, and reports what it did for each of its jobs.

import "./network.js";
import { serveBatch } from "../src/batch.js";
import { jsonOrBytes } from "../src/codec.js";
import { Context } from "../src/context.js";
import { Invalid } from "../src/errors.js";
import { failure } from "../src/failure.js";
import { Link } from "../src/link.js";
import { isBatch, serve } from "../src/tasks.js";
import { PendingChildren } from "./children.js";
import { Budget, PendingFollowUps, Steps, pendingState, sqlOnce } from "./effects.js";
import { Report } from "./records.js";
import { send } from "./redirects.js";
import { MAX_PAYLOAD } from "./rules.js";
import { insideSandbox } from "./sandbox.js";
import { denied, Servers } from "./servers.js";
import { PendingSignals } from "./signals.js";

/** @typedef {import("../src/tasks.js").Handler | import("../src/batch.js").BatchHandler} AnyHandler */

/**
 * A job as it stands before a run.
 * @typedef {object} Attempt
 * @property {import("../src/context.js").Job} job
 * @property {Uint8Array} payload
 * @property {Map<string, Uint8Array>} steps
 * @property {Map<string, import("./children.js").Call>} calls
 * @property {import("./signals.js").Inbox} inbox
 * @property {{ queue: string, group?: string }[]} callers The job that called this one, the job that called that one, and so on.
 * @property {import("thallo:plugin/children@1.1.0").Ended[] | undefined} results Set for a `then` job that asked for them.
 * @property {string | undefined} parent
 * @property {import("./records.js").Ends | undefined} awaited
 */

/**
 * What an attempt has of its node.
 * @typedef {object} Surroundings
 * @property {import("./servers.js").Grants} grants
 * @property {Map<string, Uint8Array>} committed The plugin's state.
 * @property {Date} now
 * @property {() => string} newId
 * @property {(id: string) => string | undefined} taskOf Gives the task of a job that the node has.
 */

/**
 * One job's part of a call.
 * @typedef {object} Share
 * @property {Report} report
 * @property {Budget} budget
 * @property {Steps} steps
 * @property {PendingFollowUps} followUps
 * @property {PendingSignals} signals
 * @property {PendingChildren} children
 */

/**
 * @typedef {object} CallResult
 * @property {Share[]} shares One for each job, in order.
 * @property {import("../src/failure.js").Failure} [failure] Set if the handler has failed as a whole.
 */

/**
 * Runs one job, or one batch. The writes of a job that succeeds are committed. The caller stores the
 * follow-ups, the children and the signals.
 * @param {AnyHandler} handler
 * @param {Attempt[]} attempts More than one only for a batch handler.
 * @param {Surroundings} node
 * @returns {Promise<CallResult>}
 */
export async function callHandler(handler, attempts, node) {
  const shares = attempts.map((attempt) => newShare(attempt, node));
  // The context of a batch is that of its first job.
  const [{ report, followUps, steps, budget, signals, children }] = shares;
  const state = pendingState(node.committed, budget, steps);
  const servers = new Servers(node.grants, report);
  const sandbox = { report, grants: node.grants, servers, env: Object.fromEntries(node.grants.env), hasEnded: false };
  const effects = { state, steps, workflow: steps, signals, children, sqlOnce: sqlOnce(servers, steps) };
  const usual = { ...imports(sandbox, attempts[0], followUps), ...effects };
  const link = new Link(isBatch(handler) ? { ...usual, ...batchImports(usual, attempts, shares) } : usual);
  /** @type {import("../src/batch.js").ItemOutcome[]} */
  let outcomes;
  let wholeFailure;
  try {
    outcomes = await insideSandbox(sandbox, async () => {
      if (isBatch(handler)) return serveBatch(handler, link);
      return [{ value: await serve(handler, new Context(link), new Uint8Array(attempts[0].payload)) }];
    });
  } catch (error) {
    [outcomes, wholeFailure] = [attempts.map(() => ({ error })), failure(error, "")];
  }
  link.close();
  sandbox.hasEnded = true;
  for (const transaction of servers.openTransactions) transaction[Symbol.dispose]();
  if (servers.testErrors.length > 0) throw servers.testErrors[0];
  const { log, progress, requests, statements, commands } = report;
  for (const [index, share] of shares.entries()) {
    Object.assign(share.report, { log, progress, requests, statements, commands });
    noteOutcome(share, outcomes[index]);
  }
  if (report.outcome === "succeeded") state.commit();
  return { shares, failure: wholeFailure };
}

/**
 * @param {Attempt} attempt
 * @param {Surroundings} node
 * @returns {Share}
 */
function newShare(attempt, node) {
  const { grants, now, newId } = node;
  const [report, budget] = [new Report(attempt.job, now), new Budget()];
  const steps = new Steps(attempt.steps, budget, now);
  const followUps = new PendingFollowUps(report, grants, budget, steps, newId);
  const signals = new PendingSignals(attempt.inbox, steps, followUps, budget, node);
  return { report, budget, steps, followUps, signals, children: new PendingChildren(attempt, steps, followUps, budget) };
}

/**
 * The other imports of the WIT that a context calls.
 * @param {import("./sandbox.js").Sandbox} sandbox
 * @param {Attempt} attempt
 * @param {PendingFollowUps} followUps
 * @returns {any}
 */
function imports({ report, grants, servers }, { job, parent, awaited }, followUps) {
  return {
    clock: { nowMs: () => BigInt(report.startedAt.getTime()) },
    env: {
      get(/** @type {string} */ name) {
        if (!grants.env.has(name)) throw denied(`the variable ${JSON.stringify(name)}`, "env");
        return grants.env.get(name);
      },
    },
    followUps: {
      enqueue: followUps.enqueue.bind(followUps),
      // oxlint-disable-next-line no-thenable -- It has this name in the WIT.
      then: followUps.setThen.bind(followUps),
      parent: () => parent,
      awaited: () => awaited,
    },
    http: { send: (/** @type {import("./servers.js").Sent} */ request) => send(servers, request, "follow") },
    job: { current: () => jobInfo(job) },
    progress: {
      report: (/** @type {bigint} */ done, /** @type {bigint} */ total) =>
        report.progress.push([Number(done), Number(total)]),
    },
    redis: { command: servers.redis.bind(servers) },
    secrets: {
      hmac(/** @type {string} */ name, /** @type {string} */ algorithm, /** @type {Uint8Array} */ bytes) {
        const secret = grants.secrets.get(name);
        if (!secret) throw denied(`the secret ${JSON.stringify(name)}`, "secret");
        return secret.sign(algorithm, bytes);
      },
    },
    sql: {
      query: servers.sql.bind(servers),
      execute: (/** @type {Parameters<Servers["sql"]>} */ ...call) => servers.sql(...call).changed,
      begin: servers.begin.bind(servers),
    },
    tenant: { current: () => job.tenant },
  };
}

/**
 * What a batch handler has in the place of the imports that concern one job.
 * @param {any} usual
 * @param {Attempt[]} attempts
 * @param {Share[]} shares
 */
function batchImports(usual, attempts, shares) {
  const refuse = (/** @type {string} */ effect) => () => {
    throw new Invalid(`a batch handler cannot ${effect}`);
  };
  return {
    batch: {
      items: () => attempts.map(({ job, payload }) => ({ job: jobInfo(job), payload: new Uint8Array(payload) })),
      enqueue: (/** @type {number} */ index, /** @type {string} */ job, /** @type {Uint8Array} */ payload) =>
        shares[index].followUps.enqueue(job, payload),
    },
    followUps: {
      ...usual.followUps,
      enqueue: refuse("enqueue through its context: use the `enqueue` of an item"),
      // oxlint-disable-next-line no-thenable -- It has this name in the WIT.
      then: refuse("call `then`"),
    },
    state: { get: refuse("use state"), set: refuse("use state"), delete: refuse("use state") },
    workflow: { beginStep: refuse("use steps or waits"), wait: refuse("use steps or waits") },
    signals: { receive: refuse("use signals"), send: refuse("use signals") },
    children: { call: refuse("call children"), results: refuse("read results") },
    sqlOnce: { begin: refuse("use steps or waits") },
  };
}

/** @param {Attempt["job"]} job */
function jobInfo(job) {
  return { ...job, headers: Object.entries(job.headers) };
}

/**
 * @param {Share} share
 * @param {import("../src/batch.js").ItemOutcome} outcome
 */
function noteOutcome({ report, followUps, steps, signals, children }, outcome) {
  if (steps.suspension) noteWait(report, steps.suspension, children);
  else if ("error" in outcome) noteFailure(report, outcome.error);
  else noteResult(report, outcome.value);
  if (report.outcome !== "succeeded") return;
  report.followUps = followUps.jobs.map(({ followUp }) => followUp);
  // oxlint-disable-next-line no-thenable -- It has this name in every language, and is no function.
  report.then = followUps.thenJob?.followUp;
  report.signals = signals.sent.map(({ id, name, value }) => ({ id, name, value: jsonOrBytes(value) }));
}

/**
 * @param {Report} report
 * @param {import("./effects.js").Suspension} suspension
 * @param {PendingChildren} children
 */
function noteWait(report, { reason, name, until }, { started }) {
  report.outcome = "waiting";
  report.waitingFor = { reason, name, ...(until !== Infinity && { until: new Date(until) }) };
  report.children = started?.jobs.map(({ followUp }) => followUp) ?? [];
}

/**
 * @param {Report} report
 * @param {Uint8Array} result
 */
function noteResult(report, result) {
  if (result.length <= MAX_PAYLOAD) {
    report.resultBytes = new Uint8Array(result);
  } else {
    report.outcome = "fatal";
    report.error = `the result is past the limit of ${MAX_PAYLOAD} bytes (\`limits.payload\`)`;
  }
}

/**
 * @param {Report} report
 * @param {unknown} error
 */
function noteFailure(report, error) {
  const { tag, val } = failure(error, "");
  [report.outcome, report.exception] = [tag, error];
  if (tag === "snooze" || tag === "throttle") report.delay = val;
  else if (tag === "fatal") report.error = val;
  else [report.error, report.delay] = [val.message, val.afterMs];
}
