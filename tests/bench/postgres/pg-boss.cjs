// pg-boss's side of the benchmark: node pg-boss.cjs STEP URL JOBS SETTING

const { PgBoss } = require("pg-boss");
const { url, setting, printVersion, storeAdditions, fail, trackAdditions, main } = require("./shared.cjs");

const QUEUE = "add";
// The number of batches in flight.
const CONCURRENCY = 2;

// Maintenance and cron are off, since the benchmark needs neither.
const start = () => new PgBoss({ connectionString: url, supervise: false, schedule: false }).on("error", fail).start();

main({
  version: () => printVersion("pg-boss"),

  // Prints the microseconds taken.
  async enqueue() {
    const boss = await start();
    await boss.createQueue(QUEUE);
    await storeAdditions((payloads) => boss.insert(QUEUE, payloads.map((data) => ({ data }))));
  },

  // The setting is the batch size. Loops of `fetch` and `complete` are the fastest way. They keep
  // each job's row but not its result, because `complete` takes one output for a whole batch.
  async drain() {
    const boss = await start();
    const { add, allRan } = trackAdditions();
    async function loop() {
      for (;;) {
        const batch = await boss.fetch(QUEUE, { batchSize: setting });
        if (batch.length === 0) return;
        for (const { data } of batch) add(data);
        const { affected } = await boss.complete(QUEUE, batch.map(({ id }) => id));
        if (affected !== batch.length) fail(`Only ${affected} of a batch of ${batch.length} jobs were completed.`);
      }
    }
    await Promise.all([allRan, ...Array.from({ length: CONCURRENCY }, loop)]);
  },

  // The setting is the batch size, at least 2. Only `work` stores a result for each job of a batch.
  async "drain-with-results"() {
    const boss = await start();
    const { add, allRan } = trackAdditions();
    // Without `burstWhenBatchFull`, a worker waits for the polling interval after every batch.
    const options = { batchSize: setting, localConcurrency: CONCURRENCY, burstWhenBatchFull: true, perJobResults: true };
    await boss.work(QUEUE, options, async (batch) => batch.map(({ id, data }) => ({ id, status: "completed", output: add(data) })));
    await allRan;
    // This waits for the last completions to be stored.
    await boss.stop({ close: false });
  },
});
