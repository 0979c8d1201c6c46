// BullMQ's side of the benchmark: node bullmq.cjs STEP PORT JOBS CONCURRENCY

const { Queue, Worker } = require("bullmq");

const step = process.argv[2];
const [port, jobs, concurrency] = process.argv.slice(3).map(Number);
const connection = { host: "127.0.0.1", port };
const BATCH = 1000;

async function inBatches(each) {
  const queue = new Queue("bench", { connection });
  for (let first = 0; first < jobs; first += BATCH) {
    await each(queue, first, Math.min(BATCH, jobs - first));
  }
  await queue.close();
}

const steps = {
  version: () => console.log(`BullMQ ${require("bullmq/package.json").version} on Node.js ${process.version}`),

  enqueue: () =>
    inBatches((queue, first, length) =>
      queue.addBulk(Array.from({ length }, (_, n) => ({ name: "add", data: { a: first + n, b: 1 } }))),
    ),

  // By default BullMQ keeps every result. It exits at the last one, so closing is not timed.
  drain() {
    let left = jobs;
    new Worker("bench", async ({ data }) => data.a + data.b, { connection, concurrency })
      .on("completed", () => --left === 0 && process.exit(0))
      .on("failed", (_, error) => { throw error; });
  },

  results: () =>
    inBatches(async (queue, first, length) => {
      const done = await queue.getCompleted(first, first + length - 1);
      console.log(done.map((job) => JSON.stringify([job.data.a, job.returnvalue])).join("\n"));
    }),
};

steps[step]();
