// What only the fake host has. The suite in ../../conformance compares the rest with a real node.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Failed, Fatal, Invalid, raw, Retry } from "thallo";
import { NeverEnds, TestJob, TestNode } from "thallo/testing";

const START = Date.parse("2030-01-01T00:00:00Z");
const HOUR = 3_600_000;

const job = (task, payload) => new TestJob(payload, { task });
const throwing = (error) => () => {
  throw error;
};

test("a job's options reach its handler", async () => {
  const fields = { id: "7", task: "a.b", queue: "q", attempt: 2, maxAttempts: 3, group: "g", tenant: "t", headers: { k: "v" } };
  const handler = (ctx) => [ctx.job, ctx.parent, ctx.awaited];
  const report = await new TestJob(null, { ...fields, parent: "6", awaited: { dead: 1 } }).run(handler);
  assert.deepEqual(report.result, [fields, "6", { succeeded: 0, dead: 1, cancelled: 0, duplicates: 0 }]);
});

test("a payload and a result go through JSON, and bytes stay bytes", async () => {
  const report = await new TestJob({ at: new Date(0) }).run((_, { at }) => [typeof at, new Date(1)]);
  assert.deepEqual(report.result, ["string", "1970-01-01T00:00:00.001Z"]);
  const bytes = Uint8Array.of(255, 0);
  assert.deepEqual((await new TestJob(bytes).run(raw((_, payload) => payload))).result, bytes);
});

test("a large integer keeps its digits in payloads, state, steps, rows and results", async () => {
  const large = 2n ** 63n - 1n;
  const node = new TestNode().sql("main", (_, [id]) => [{ id }]);
  const report = await node.run(new TestJob({ id: large, text: String(large) }), async (ctx, { id, text }) => {
    ctx.state.set("ids", [id, 2 ** 60]);
    ctx.enqueue(".next", id, { unique: id });
    return [await ctx.step("id", () => id), ctx.sql("main").query("SELECT $1 AS id", [id])[0].id, text];
  });
  assert.deepEqual(report.result, [large, large, String(large)]);
  assert.deepEqual(node.get("ids"), [large, 2 ** 60]);
  assert.deepEqual([report.followUps[0].payload, report.followUps[0].job.unique], [large, large]);
});

test("reading the result of a failed run throws, with the handler's error as the cause", async () => {
  const error = new RangeError("too far");
  const report = await new TestJob(null, { task: "a.b" }).run(throwing(error));
  assert.throws(() => report.result, { message: "a.b did not succeed: retry: RangeError: too far", cause: error });
});

test("running a job again is its next attempt, with its steps and without its other effects", async () => {
  let charges = 0;
  const handler = async (ctx) => {
    ctx.state.set("charge", await ctx.step("charge", () => ++charges));
    ctx.enqueue(".receipt");
    if (ctx.job.attempt === 1) throw new Retry("later", { after: 5 });
  };
  const [node, charge] = [new TestNode(), new TestJob()];
  const first = await node.run(charge, handler);
  assert.deepEqual([first.outcome, first.delay, first.followUps, node.get("charge")], ["retry", 5, [], undefined]);
  const second = await node.run(charge, handler);
  assert.deepEqual([second.followUps[0].task, node.get("charge"), charges], ["test.receipt", 1, 1]);
  assert.deepEqual(node.jobs(), []);
});

test("the backoff doubles from a second up to an hour", async () => {
  const record = await new TestNode().task("a.b", throwing(new Error("down"))).runToEnd(job("a.b"));
  const gaps = record.runs.slice(1).map((run, index) => (run.startedAt - record.runs[index].startedAt) / 1000);
  assert.deepEqual([record.state, record.attempt], ["dead", 25]);
  assert.deepEqual([...gaps.slice(0, 3), ...gaps.slice(11, 14)], [1, 2, 4, 2048, 3600, 3600]);
});

test("a job that enqueues itself never ends, and runs for a set time", async () => {
  const tick = (ctx) => void ctx.enqueue(".tick", null, { delay: HOUR });
  const endless = new TestNode({ maxRuns: 5 }).task("a.tick", tick).runToEnd(job("a.tick"));
  await assert.rejects(endless, (error) => error instanceof NeverEnds && /after 5 runs.*`runFor`/.test(error.message));
  const node = new TestNode().task("a.tick", tick);
  node.add(job("a.tick"));
  await node.runFor(2.5 * HOUR);
  assert.deepEqual(
    node.jobs().map(({ state }) => state),
    ["succeeded", "succeeded", "succeeded", "scheduled"],
  );
  assert.equal(node.now().getTime(), START + 2.5 * HOUR);
});

test("a unique key is free again once its time is up", async () => {
  const node = new TestNode().task("a.next", () => {});
  node.task("a.main", (ctx) => ctx.enqueue(".next", null, { unique: "k", uniqueFor: HOUR }));
  const counts = [];
  for (const pause of [0, HOUR - 1, 1]) {
    node.advance(pause);
    await node.runToEnd(job("a"));
    counts.push(node.jobs("a.next").length);
  }
  assert.deepEqual(counts, [1, 1, 2]);
});

test("a job for a missing plugin holds up `then` until the plugin is added, and has its own state", async () => {
  const node = new TestNode().enqueue("mail.*").task("a.done", (ctx) => ctx.awaited.succeeded);
  node.task("a.main", (ctx) => [ctx.enqueue("mail.send"), ctx.then(".done")]);
  await node.runToEnd(job("a"));
  assert.deepEqual([node.jobs("mail.send")[0].state, node.jobs("a.done")[0].state], ["parked", "scheduled"]);
  node.task("mail.send", (ctx) => ctx.state.set("sent", ctx.state.get("sent") + 1));
  node.set("sent", 4, { plugin: "mail" });
  await node.runFor(0);
  assert.equal(node.jobs("a.done")[0].result, 1);
  assert.deepEqual([node.get("sent"), node.get("sent", { plugin: "mail" })], [undefined, 5]);
});

test("a follow-up for a task that its plugin lacks fails the test", async () => {
  const node = new TestNode().plugin("a", { default: (ctx) => ctx.enqueue(".sned"), send() {}, Helper: class {} });
  await assert.rejects(node.runToEnd(job("a")), /no task a\.sned \(it has a\.main, a\.send\)/);
});

test("an error in a test's server fails the test even if the handler catches it, but `Failed` does not", async () => {
  const handler = (ctx) => fetch("https://example.test/").catch((error) => ctx.state.set("why", error.message));
  const error = new Error("unexpected request");
  const node = new TestNode().http(throwing(error));
  await assert.rejects(node.run(new TestJob(), handler), error);
  assert.equal(node.get("why"), undefined);
  await node.http(throwing(new Failed("refused"))).run(new TestJob(), handler);
  assert.equal(node.get("why"), "fetch failed: refused");
});

test("a report lists the statements with their transactions, the commands and the progress", async () => {
  const node = new TestNode().sql("main", () => 1).redis("cache", () => ["a", [1, null]]);
  const report = await node.run(new TestJob(), async (ctx) => {
    await ctx.sql("main").transaction((tx) => tx.execute("UPDATE t SET a = $1", [{ b: 1 }]));
    await assert.rejects(ctx.sql("main").transaction(throwing(new Fatal("no"))), Fatal);
    ctx.progress(1, 2);
    return ctx.redis("cache").command("GET", 7);
  });
  assert.deepEqual(report.result, ["a", [1, null]]);
  assert.deepEqual(report.statements, [
    ["BEGIN", []],
    ["UPDATE t SET a = $1", [{ b: 1 }]],
    ["COMMIT", []],
    ["BEGIN", []],
    ["ROLLBACK", []],
  ]);
  assert.deepEqual([report.commands, report.progress], [[["GET", "7"]], [[1, 2]]]);
});

test("a context is of no use once its job has ended", async () => {
  let kept;
  await new TestJob().run((ctx) => void (kept = ctx));
  assert.throws(() => kept.state.get("k"), Invalid);
});

test("calls that overlap on one node take turns", async () => {
  const node = new TestNode();
  const add = async (ctx) => ctx.state.set("count", ((await ctx.state.get("count")) ?? 0) + 1);
  await Promise.all([1, 2, 3].map(() => node.run(new TestJob(), add)));
  assert.equal(node.get("count"), 3);
});

test("each misuse names its cause", async () => {
  const get = (ctx) => ctx.http.get("https://example.test/");
  const query = (ctx) => ctx.sql("main").query("SELECT 1");
  for (const [misuse, cause] of [
    [() => new TestJob(null, { max_attempts: 1 }), /no option `max_attempts`/],
    [() => new TestJob(null, { attempt: 0 }), /`attempt` must be a whole number from 1/],
    [() => new TestNode({ now: "2030-01-01" }), /`now` must be a valid Date/],
    [() => new TestJob().run(undefined), /names no task/],
    [() => new TestNode().task("a.b", undefined), /handler of a\.b must be a function/],
    [() => new TestNode().runToEnd(job("a.b")), /no task a\.b \(it has none/],
    [() => new TestNode().plugin("a", {}), /has no tasks/],
    [() => new TestNode().task("a b", get), /is not `plugin.task`/],
    [() => new TestNode().advance(-1), /not by -1/],
    [() => new TestNode().tcp("localhost"), /is not `host:port`/],
    [() => new TestNode().get("k", { plugin: "a" }), /no plugin a/],
    [() => new TestNode().http({ status: 200 }), /`http` takes a function/],
    [() => new TestNode().sql("main", []), /`sql` takes a function/],
    [() => new TestNode().http(async () => ({})).run(new TestJob(), get), /must return an object.*not Promise/],
    [() => new TestNode().http(() => ({ code: 200 })).run(new TestJob(), get), /not `code`/],
    [() => new TestNode().sql("main", () => ({ id: 1 })).run(new TestJob(), query), /an array of rows.*not Object/],
    [async () => (await new TestJob().run(() => new TestJob().run(get))).result, /a handler cannot run another/],
  ]) {
    await assert.rejects(async () => misuse(), cause);
  }
});
