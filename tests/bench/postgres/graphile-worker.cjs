// graphile-worker's side of the benchmark: node graphile-worker.cjs STEP URL JOBS SETTING

// The package reads this as it loads, and then formats no log line for a job that succeeds.
process.env.NO_LOG_SUCCESS = "1";

const { EventEmitter, once } = require("node:events");
const { setImmediate, setTimeout } = require("node:timers/promises");
const { Logger, makeWorkerUtils, run } = require("graphile-worker");
const { url, jobs, setting, micros, printVersion, storeAdditions, fail, trackAdditions, main } = require("./shared.cjs");

// A job that fails, or a completion that is not stored, shows only in the log.
const logger = new Logger(() => (level, message) => level === "error" && fail(message));
const options = { connectionString: url, logger };

const work = (taskList, worker) => run({ ...options, taskList, parsedCronItems: [], preset: { worker } });

// Wraps a handler, to fail the process if the jobs of a named queue overlap or run out of order.
function checkOrder(handler) {
  const [running, latest] = [new Set(), new Map()];
  async function runInQueue(payload, queue) {
    if (running.has(queue)) fail(`Job ${payload.a} started while job ${latest.get(queue)} of its queue ran.`);
    if (payload.a < latest.get(queue)) fail(`Job ${payload.a} ran after job ${latest.get(queue)} of its queue.`);
    running.add(queue);
    latest.set(queue, payload.a);
    // A handler that never yields could not be seen to overlap with another.
    await setImmediate();
    running.delete(queue);
    return handler(payload);
  }
  return (payload, { job }) => (job.job_queue_id === null ? handler(payload) : runInQueue(payload, job.job_queue_id));
}

main({
  version: () => printVersion("graphile-worker"),

  // The setting is the number of named queues, or 0 for none. Prints the microseconds taken.
  async enqueue() {
    const utils = await makeWorkerUtils(options);
    await utils.migrate();
    // Jobs are ordered by `runAt`, which by default is the same for a whole batch. So each job in a
    // named queue gets a millisecond of its own, far enough back to be due by the server's clock.
    const epoch = Date.now() - jobs - 60_000;
    const plain = (payload) => ({ identifier: "add", payload });
    const queued = (payload) => ({ ...plain(payload), queueName: `q${payload.a % setting}`, runAt: new Date(epoch + payload.a) });
    await storeAdditions((payloads) => utils.addJobs(payloads.map(setting ? queued : plain)));
  },

  // The setting is the size of the local queue, which is the most jobs that one fetch takes.
  // A completed job is deleted, and its result is dropped.
  async drain() {
    const { add, allRan } = trackAdditions();
    // A named queue stays locked until its job's completion is stored, and no notification follows.
    // So completions are batched with no delay, and a fetch that comes back short is soon repeated.
    const worker = { concurrentJobs: 24, localQueue: { size: setting }, completeJobBatchDelay: 0, pollInterval: 1 };
    const runner = await work({ add: checkOrder(add) }, worker);
    await allRan;
    // This waits for the last completions to be stored.
    await runner.stop();
  },

  // The setting is the concurrency, and batching is off. Prints each job's wait.
  async listen() {
    const events = new EventEmitter().once("pool:listen:success", () => console.error("ready"));
    let left = jobs;
    function wait(sent) {
      console.log(micros() - sent);
      if (--left === 0) events.emit("finished");
    }
    await Promise.all([once(events, "finished"), work({ wait }, { concurrentJobs: setting, events })]);
  },

  // The setting is the pause between jobs, in milliseconds.
  async trickle() {
    const utils = await makeWorkerUtils(options);
    await utils.migrate();
    for (let sent = 0; sent < jobs; sent++) {
      await setTimeout(setting);
      await utils.addJob("wait", micros());
    }
  },
});
