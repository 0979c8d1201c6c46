// BullMQ's side of the benchmark: node bullmq.cjs STEP PORT JOBS SETTING

const { setTimeout } = require("node:timers/promises");
const { FlowProducer, Queue, Worker } = require("bullmq");
const Redis = require("ioredis");

const step = process.argv[2];
const [port, jobs, setting] = process.argv.slice(3).map(Number);
const connection = { host: "127.0.0.1", port };
const BATCH = 1000;
const ROUNDS = 3;

// This clock is the same in every process.
const micros = () => Number(process.hrtime.bigint() / 1000n);

function* batches() {
  for (let first = 0; first < jobs; first += BATCH) {
    yield Array.from({ length: Math.min(BATCH, jobs - first) }, (_, n) => first + n);
  }
}

// It exits at the last job, so closing is not timed. By default BullMQ keeps every result.
function work(handler, concurrency) {
  let left = jobs;
  return new Worker("bench", handler, { connection, concurrency })
    .on("completed", () => --left === 0 && process.exit(0))
    .on("failed", (_, error) => { throw error; });
}

async function produce(send) {
  const queue = new Queue("bench", { connection });
  await queue.waitUntilReady();
  await send(queue);
  await queue.close();
}

// Runs `jobs` flows at once, a few times, and prints the microseconds of the last time. Each job adds its children's results to
// twice its own number.
async function flows(makeFlow, expected) {
  const handle = async (job) => {
    const results = job.data.isParent ? Object.values(await job.getChildrenValues()) : [];
    return results.reduce((sum, result) => sum + result, 2 * job.data.number);
  };
  const [worker, producer] = [new Worker("bench", handle, { connection, concurrency: setting }), new FlowProducer({ connection })];
  let took;
  for (let round = 0; round < ROUNDS; round++) {
    let left = jobs;
    const ended = new Promise((resolve, reject) => {
      worker.removeAllListeners("completed").on("completed", (job, result) => {
        if (job.parentKey) return;
        if (result !== expected) reject(new Error(`a flow gave ${result}`));
        if (--left === 0) resolve();
      });
    });
    const start = micros();
    await Promise.all([ended, ...Array.from({ length: jobs }, () => producer.add(makeFlow()))]);
    took = micros() - start;
  }
  console.log(took);
  process.exit(0);
}

const flow = (number, children) => ({ name: "double", queueName: "bench", data: { number, isParent: !!children }, children });
const chain = (length) => flow(length - 1, length > 1 ? [chain(length - 1)] : undefined);

const steps = {
  // The setting of these two is the concurrency.
  chain: () => flows(() => flow(0, [chain(100)]), 100 * 99),
  fanOut: () => flows(() => flow(0, Array.from({ length: 10_000 }, (_, number) => flow(number))), 10_000 * 9999),

  version: () => console.log(`BullMQ ${require("bullmq/package.json").version} on Node.js ${process.version}`),

  // The setting is the padding of each payload. Prints the microseconds taken.
  enqueue: () =>
    produce(async (queue) => {
      const [pad, start] = [setting ? "x".repeat(setting) : undefined, micros()];
      for (const batch of batches()) await queue.addBulk(batch.map((a) => ({ name: "add", data: { a, b: 1, pad } })));
      console.log(micros() - start);
    }),

  // The setting is the concurrency.
  drain: () => work(async ({ data }) => data.a + data.b, setting),

  // A job's id is its number, from 1.
  async results() {
    const redis = new Redis(connection);
    for (const batch of batches()) {
      const replies = await redis.pipeline(batch.map((a) => ["hget", `bull:bench:${a + 1}`, "returnvalue"])).exec();
      console.log(replies.map(([, result], n) => `[${batch[n]},${result}]`).join("\n"));
    }
    await redis.quit();
  },

  // Prints each job's wait.
  async listen() {
    await work(async ({ data }) => console.log(micros() - data), setting).waitUntilReady();
    console.error("ready");
  },

  // Runs additions too, and prints the waits of the other jobs.
  async flooded() {
    const handle = async ({ name, data }) => (name === "add" ? data.a + data.b : console.log(micros() - data));
    await work(handle, setting).waitUntilReady();
    console.error("ready");
  },

  // The setting is the pause between jobs, in milliseconds.
  trickle: () =>
    produce(async (queue) => {
      for (let sent = 0; sent < jobs; sent++) {
        await setTimeout(setting);
        await queue.add("wait", micros());
      }
    }),
};

steps[step]();
