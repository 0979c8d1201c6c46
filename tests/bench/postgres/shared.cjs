// What the scripts of the PostgreSQL peers have in common.

const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const { join } = require("node:path");

const [step, url] = process.argv.slice(2);
const [jobs, setting] = process.argv.slice(4).map(Number);
const BATCH = 1000;

// This clock is the same in every process.
const micros = () => Number(process.hrtime.bigint() / 1000n);

// Reads the file, since a package's `exports` may hide its package.json from `require`.
function printVersion(name) {
  const { version } = JSON.parse(readFileSync(join(process.env.NODE_PATH, name, "package.json")));
  console.log(`${name} ${version} on Node.js ${process.version}`);
}

// Gives `store` the additions one batch at a time, and prints the microseconds taken.
async function storeAdditions(store) {
  const start = micros();
  for (let first = 0; first < jobs; first += BATCH) {
    await store(Array.from({ length: Math.min(BATCH, jobs - first) }, (_, n) => ({ a: first + n, b: 1 })));
  }
  console.log(micros() - start);
}

// Exits at once, because a runner would catch an error that a handler throws, and retry the job.
function fail(error) {
  console.error(error);
  process.exit(1);
}

// Returns the handler `add`, and a promise that resolves once every job has run. A job that runs
// twice fails the process, and so does a missing one, once no job has run for a while.
function trackAdditions() {
  const ran = new Uint8Array(jobs);
  let [left, leftAtLastCheck, finish] = [jobs];
  setInterval(() => {
    if (left === leftAtLastCheck) fail(`Stalled, with ${left} of ${jobs} jobs yet to run.`);
    leftAtLastCheck = left;
  }, 10_000);
  function add({ a, b }) {
    if (ran[a] !== 0) fail(`Job ${a} ran twice, or is not one of the ${jobs} expected.`);
    ran[a] = 1;
    if (--left === 0) finish();
    return a + b;
  }
  return { add, allRan: new Promise((resolve) => (finish = resolve)) };
}

// It exits as the step ends, so closing connections is not timed.
async function main(steps) {
  assert(Object.hasOwn(steps, step), `The step must be one of: ${Object.keys(steps).join(", ")}.`);
  await steps[step]();
  process.stdout.write("", () => process.exit(0));
}

module.exports = { url, jobs, setting, micros, printVersion, storeAdditions, fail, trackAdditions, main };
