// Tenants, throttles, debouncing, expiry and batches on the fake host. ../../conformance compares the rest with a real node.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { transform } from "esbuild";
import { batch, Fatal, Invalid, raw, Retry, Snooze, Throttle } from "thallo";
import { NeverEnds, TestJob, TestNode } from "thallo/testing";

import { codeBlocks } from "../app/support.js";
import { newProject, typeErrors } from "../support/index.js";

const START = Date.parse("2030-01-01T00:00:00Z");
const HOUR = 3_600_000;

const echo = (_, payload) => payload;
const sizes = batch((_, items) => items.map(() => items.length));
const job = (task, payload, options) => new TestJob(payload, { task, ...options });
const jobs = (...payloads) => payloads.map((payload) => new TestJob(payload));
/** The seconds after the node's start at which each run of the task began. */
const starts = (node, task) => node.runs.filter((run) => run.job.task === task).map((run) => (run.startedAt - START) / 1000);
/** A node on which `a.main` enqueues the follow-ups that its payload lists. */
const enqueuing = (options) =>
  new TestNode(options).task("a.echo", echo).task("a.main", (ctx, calls) => calls.map((call) => ctx.enqueue(...call)));

test("tenants take turns, and priority orders only each one's own jobs", async () => {
  const node = enqueuing();
  const calls = [["a1", 0], ["a2", 9], ["a3", 5], ["b1", 0], ["b2", 0]];
  await node.runToEnd(job("a.main", calls.map(([name, priority]) => [".echo", name, { tenant: name[0], priority }])));
  assert.deepEqual(node.runs.slice(1).map((run) => run.result), ["a2", "b1", "a3", "b2", "a1"]);
  assert.deepEqual(node.jobs().map(({ tenant }) => tenant), [undefined, "a", "a", "a", "b", "b"]);
});

test("a Throttle is a Snooze with an outcome of its own", async () => {
  const report = await new TestJob(null, { tenant: "acme" }).run(() => Promise.reject(new Throttle(1500)));
  assert.deepEqual([report.outcome, report.delay, report.job.tenant], ["throttle", 1500, "acme"]);
  assert.ok(report.exception instanceof Snooze);
});

test("a throttle holds its tenant in one queue for at most an hour", async () => {
  const node = enqueuing().task("a.throttle", () => Promise.reject(new Throttle(5 * HOUR)));
  node.add(job("a.throttle", null, { tenant: "slow" }));
  const others = [{ tenant: "slow" }, { tenant: "slow", queue: "other" }, { tenant: "quick" }, {}];
  const records = others.map((options) => node.add(job("a.echo", 1, options)));
  await node.runFor(2 * HOUR);
  assert.deepEqual(records.map(({ runs }) => runs[0].startedAt - START), [HOUR, 0, 0, 0]);
});

test("a throttle with no tenant holds only its own plugin", async () => {
  const node = enqueuing().task("b.echo", echo).task("a.throttle", () => Promise.reject(new Throttle(HOUR)));
  const records = ["a.throttle", "a.echo", "b.echo"].map((task) => node.add(job(task)));
  await node.runFor(1000);
  assert.deepEqual(records.map(({ state, attempt }) => [state, attempt]), [["scheduled", 0], ["ready", 0], ["succeeded", 1]]);
});

test("each update puts a debounced job off, up to its maximum", async () => {
  const node = enqueuing();
  for (const value of [1, 2, 3, 4]) {
    node.add(job("a.main", [[".echo", value, { unique: "k", debounce: 3000, debounceMax: 5000 }]]));
    await node.runFor(2000);
  }
  await node.runFor(9000);
  assert.deepEqual(starts(node, "a.echo"), [5, 9]);
  assert.deepEqual(node.jobs("a.echo").map(({ payload, result }) => [payload, result]), [[3, 3], [4, 4]]);
});

test("an update of a job in the same batch is not lost", async () => {
  const update = batch((_, items) => {
    if (items[0].payload === "first") items[0].enqueue(".update", "last", { unique: "k", debounce: 0 });
  });
  const node = enqueuing().task("a.update", update);
  await node.runToEnd(job("a.main", [[".update", "first"], [".update", "old", { unique: "k", debounce: 0 }]]));
  assert.deepEqual(node.jobs("a.update").map(({ payload, state }) => `${payload} ${state}`), ["first succeeded", "old succeeded", "last succeeded"]);
});

for (const [error, runs] of [[new Retry("down"), [0, 1, 3]], [new Throttle(2000), [0, 2, 4]]]) {
  test(`expiry ends a job that keeps throwing ${error.name}`, async () => {
    const node = enqueuing().task("a.fail", () => Promise.reject(error));
    await node.runToEnd(job("a.main", [[".fail", null, { expiresIn: 5000 }]]));
    const [{ state, error: why }] = node.jobs("a.fail");
    assert.deepEqual([state, why, starts(node, "a.fail")], ["cancelled", "expired", runs]);
  });
}

test("a job whose expiresAt has passed is stored, and never runs", async () => {
  const node = enqueuing().task("a.main", (ctx) => ctx.enqueue(".echo", 1, { expiresAt: ctx.now() }));
  await node.runToEnd(job("a.main"));
  assert.deepEqual(node.jobs("a.echo").map(({ state, runs }) => [state, runs]), [["cancelled", []]]);
});

test("an expiry that comes before a job's start is refused", async () => {
  const runAt = new Date(START + HOUR);
  for (const expiry of [{ expiresAt: runAt }, { expiresIn: HOUR }]) {
    const { exception } = await new TestJob().run((ctx) => ctx.enqueue(".echo", 1, { runAt, ...expiry }));
    assert.deepEqual(exception, new Invalid("the job would expire before its `run_at` lets it start"));
  }
});

test("runBatch reports on each job, and hides the payloads that do not decode", async () => {
  const double = batch((_, items) =>
    items.map(async ({ job: { id }, payload, enqueue }) => {
      enqueue(".echo", id);
      if (payload === 0) throw new Retry("zero");
      return 2 * payload;
    }),
  );
  const given = jobs(0, Buffer.from("nonsense"), 4);
  const [zero, nonsense, four] = await new TestNode().runBatch(given, double);
  assert.deepEqual([zero.outcome, zero.error, zero.followUps, given[0].attempt], ["retry", "zero", [], 2]);
  assert.deepEqual([nonsense.outcome, nonsense.error.split(":")[0]], ["fatal", "the payload does not decode"]);
  assert.deepEqual([four.result, four.followUps.map(({ payload }) => payload)], [8, [given[2].id]]);
});

test("an Error among the outcomes counts as thrown, and so does a result that does not encode", async () => {
  const outcomes = [new Fatal("a"), new Snooze(5), new Throttle(6), new RangeError("b"), { toJSON: () => JSON.parse("{") }, undefined];
  const reports = await new TestNode().runBatch(jobs(...outcomes.keys()), batch(() => outcomes));
  assert.deepEqual(reports.map(({ outcome }) => outcome), ["fatal", "snooze", "throttle", "retry", "fatal", "succeeded"]);
});

test("anything but one outcome for each item is fatal, and leaves no rejection unhandled", async () => {
  for (const [give, said] of [[() => [Promise.reject(new Error("lost"))], "1 for 2"], [() => "ab", "no array"]]) {
    const reports = await new TestNode().runBatch(jobs(1, 2), batch(give));
    const expected = ["fatal", `a batch handler gives one outcome for each item, and this one gave ${said}`];
    assert.deepEqual(reports.map(({ outcome, error }) => [outcome, error]), [expected, expected]);
  }
});

test("run takes a batch handler as a batch of one, and raw gives it bytes", async () => {
  assert.equal((await new TestJob().run(sizes)).result, 1);
  assert.equal((await new TestNode().plugin("a", { sizes }).run(job("a.sizes"))).result, 1);
  const first = () => (_, items) => items.map(({ payload }) => payload[0]);
  for (const handler of [raw(batch(first())), batch(raw(first()))]) {
    assert.equal((await new TestJob(Uint8Array.of(255)).run(handler)).result, 255);
  }
});

test("runBatch refuses what is no batch", async () => {
  const node = new TestNode();
  await assert.rejects(node.runBatch(jobs(1), echo), /takes no batches/);
  await assert.rejects(node.runBatch([new TestJob(1), new TestJob(2, { tenant: "t" })], sizes), /same task, queue and tenant/);
  assert.throws(() => node.batchSize("a.b", 0), RangeError);
});

test("the queue's batches have 100 jobs by default", async () => {
  const node = enqueuing().task("a.sizes", sizes);
  await node.runToEnd(job("a.main", Array.from({ length: 130 }, () => [".sizes"])));
  assert.deepEqual([...new Set(node.jobs("a.sizes").map(({ result }) => result))], [100, 30]);
});

test("a batch that snoozes, or retries after a delay, is not split", async () => {
  for (const [error, state] of [[new Snooze(HOUR), "scheduled"], [new Retry("later", { after: HOUR }), "retrying"]]) {
    const seen = [];
    const handler = batch((_, items) => {
      seen.push(items.length);
      throw error;
    });
    const node = new TestNode().task("a.all", handler);
    const records = [1, 2, 3].map(() => node.add(job("a.all")));
    await node.runFor(1000);
    assert.deepEqual([seen, records.map((record) => record.state)], [[3], [state, state, state]]);
  }
});

test("a batch that comes after maxRuns stays in the queue", async () => {
  const node = enqueuing({ maxRuns: 1 }).task("a.sizes", sizes);
  await assert.rejects(node.runToEnd(job("a.main", [[".sizes"], [".sizes"]])), NeverEnds);
  await node.runFor(0);
  assert.deepEqual(node.jobs("a.sizes").map(({ result }) => result), [2, 2]);
});

test("the manual's batch handler passes a strict type check, and does what it says", async () => {
  const source = Object.fromEntries(codeBlocks("reference/javascript.md", "ts"))["index.ts"];
  const project = newProject({ "index.ts": source, "built.js": (await transform(source, { loader: "ts" })).code });
  assert.deepEqual(await typeErrors(project, ["index.ts"]), []);
  const { index } = await import(join(project, "built.js"));
  const run = (reply) => new TestNode().http(() => reply).runBatch(jobs({ id: "a" }, { id: "b" }), index);
  const [a, b] = await run({ json: { rejected: ["b"] } });
  assert.deepEqual([a.result, b.outcome, b.requests[0].json()], ["a", "fatal", [{ id: "a" }, { id: "b" }]]);
  assert.deepEqual((await run({ status: 429 })).map(({ outcome }) => outcome), ["throttle", "throttle"]);
});
