// An application's tasks.

import { toBytes } from "../src/codec.js";
import { isBatch } from "../src/tasks.js";
import { runAttempt } from "./attempt.js";
import { Endpoint } from "./endpoint.js";
import { newId } from "./ids.js";
import { fullName } from "./protocol.js";
import { toReport } from "./report.js";
import { serveFetch, serveNode } from "./servers.js";
import { Verifier } from "./signature.js";

/** @import { IncomingMessage, ServerResponse } from "node:http" */
/** @import { ErrorHook, Handler } from "./attempt.js" */
/** @import { Delivery, Ends, Job } from "./protocol.js" */

/** A payload of 4 MiB, which is a node's default limit, can grow sixfold as a JSON string. */
const DEFAULT_MAX_BODY = 32 * 1024 * 1024;
const TASK_NAME = /^[\p{Alphabetic}\p{N}_-]+(\.[\p{Alphabetic}\p{N}_-]+)*$/u;

/** Takes the jobs of the plugins whose `app` has this application's address and secret. */
export class Receiver {
  /** @type {Map<string, Handler>} */
  #handlers = new Map();
  #endpoint;
  #onError;

  /**
   * @param {object} options
   * @param {string | undefined | (string | undefined)[]} options.secret With several, any one may sign.
   *   A missing one throws.
   * @param {number} [options.maxBody] A request of more bytes is refused.
   * @param {ErrorHook} [options.onError] Gets what a handler throws, but for `Fatal`, `Retry`, `Snooze` and `Throttle`.
   *   By default that goes to `console.error`.
   */
  constructor({ secret, maxBody = DEFAULT_MAX_BODY, onError = logError } = { secret: undefined }) {
    const verifier = new Verifier(secret);
    if (!Number.isInteger(maxBody) || maxBody < 1) {
      throw new TypeError(`\`maxBody\` must be a positive number of bytes, not ${JSON.stringify(maxBody)}`);
    }
    if (typeof onError !== "function") throw new TypeError("`onError` must be a function");
    this.#onError = onError;
    this.#endpoint = new Endpoint(verifier, maxBody, (delivery) => this.#attempt(delivery));
  }

  /**
   * The receiver as a `fetch` handler, for Next.js, Hono and Bun.
   * @param {Request} request
   * @returns {Promise<Response>}
   */
  fetch = (request) => serveFetch(this.#endpoint, request);

  /**
   * The receiver as a handler for `node:http` and Express. It must come before any parser of JSON bodies.
   * @param {IncomingMessage} request
   * @param {ServerResponse} response
   * @returns {Promise<void>}
   */
  node = (request, response) => serveNode(this.#endpoint, request, response);

  /**
   * Makes `handler(ctx, payload)` a task. The payload is JSON unless the handler is wrapped in `raw`.
   * So is the result, unless it is a `Uint8Array`.
   * @param {string} name In full, such as `billing.charge`.
   * @param {Handler} handler
   */
  task(name, handler) {
    if (typeof name !== "string" || typeof handler !== "function") {
      throw new TypeError('a task needs its full name and a function, as in `receiver.task("billing.charge", charge)`');
    }
    if (isBatch(handler)) {
      throw new TypeError(`the task ${name} cannot be a batch handler: a node sends an application one job at a time`);
    }
    if (!TASK_NAME.test(name)) {
      throw new TypeError(
        `the task ${JSON.stringify(name)} is not \`plugin.task\`, made of letters, digits, \`_\` and \`-\``,
      );
    }
    if (this.#handlers.has(fullName(name))) throw new TypeError(`two tasks are named ${fullName(name)}`);
    this.#handlers.set(fullName(name), handler);
  }

  /**
   * For tests: runs one attempt at a job, with no server and no node. Its follow-ups are only reported.
   * @param {string} task
   * @param {unknown} [payload]
   * @param {Partial<Omit<Job, "task">> & { parent?: string, awaited?: Ends }} [fields] The rest of the job.
   */
  async run(task, payload, { parent, awaited, ...fields } = {}) {
    const job = { id: newId(), queue: "default", attempt: 1, maxAttempts: 25, headers: {}, ...fields, task };
    const bytes = payload === undefined ? new Uint8Array() : toBytes(payload, "the payload");
    return toReport(await this.#attempt({ job, parent, awaited, payload: bytes }));
  }

  /** @param {Delivery} delivery */
  #attempt(delivery) {
    return runAttempt(this.#handlers.get(fullName(delivery.job.task)), delivery, this.#onError);
  }
}

/**
 * @param {unknown} error
 * @param {Job} job
 */
function logError(error, job) {
  console.error("the task %s failed in job %s:", job.task, job.id, error);
}
