// Runs a handler once, through the real SDK, and reports what it did.

import "./network.js";
import { Context } from "../src/context.js";
import { failure } from "../src/failure.js";
import { Link } from "../src/link.js";
import { serve } from "../src/tasks.js";
import { Budget, PendingFollowUps, Steps, pendingState } from "./effects.js";
import { Report } from "./records.js";
import { send } from "./redirects.js";
import { MAX_PAYLOAD } from "./rules.js";
import { insideSandbox } from "./sandbox.js";
import { denied, Servers } from "./servers.js";

/**
 * A job as it stands before a run.
 * @typedef {object} Attempt
 * @property {import("../src/context.js").Job} job
 * @property {Uint8Array} payload
 * @property {Map<string, Uint8Array>} steps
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
 */

/**
 * If it succeeds, its writes are committed. The caller stores the follow-ups.
 * @param {import("../src/tasks.js").Handler} handler
 * @param {Attempt} attempt
 * @param {Surroundings} node
 */
export async function runAttempt(handler, attempt, { grants, committed, now, newId }) {
  const [report, budget] = [new Report(attempt.job, now), new Budget()];
  const steps = new Steps(attempt.steps, budget, report.startedAt);
  const state = pendingState(committed, budget, steps);
  const followUps = new PendingFollowUps(report, grants, budget, steps, newId);
  const servers = new Servers(grants, report);
  const sandbox = { report, grants, servers, env: Object.fromEntries(grants.env), hasEnded: false };
  const link = new Link({ ...imports(sandbox, attempt, followUps), state, steps, workflow: steps });
  try {
    const payload = new Uint8Array(attempt.payload);
    noteResult(report, await insideSandbox(sandbox, () => serve(handler, new Context(link), payload)));
  } catch (error) {
    noteFailure(report, error);
  }
  link.close();
  sandbox.hasEnded = true;
  for (const transaction of servers.openTransactions) transaction[Symbol.dispose]();
  if (servers.testErrors.length > 0) throw servers.testErrors[0];
  if (report.outcome === "succeeded") {
    state.commit();
    report.followUps = followUps.jobs.map(({ followUp }) => followUp);
    // oxlint-disable-next-line no-thenable -- It has this name in every language, and is no function.
    report.then = followUps.thenJob?.followUp;
  }
  return { report, followUps };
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
    job: { current: () => ({ ...job, headers: Object.entries(job.headers) }) },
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
  };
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
  if (tag === "snooze") report.delay = val;
  else if (tag === "fatal") report.error = val;
  else [report.error, report.delay] = [val.message, val.afterMs];
}
