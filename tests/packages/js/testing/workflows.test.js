// Signals, children, results and SQL that commits once on the fake host. ../../conformance compares the rest with a real node.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { transform } from "esbuild";
import { batch, ChildError, Failed, Fatal, Invalid, Snooze, TooLarge, Waiting } from "thallo";
import { TestJob, TestNode } from "thallo/testing";

import { codeBlocks } from "../app/support.js";
import { newProject, typeErrors } from "../support/index.js";

const START = Date.parse("2030-01-01T00:00:00Z");
const HOUR = 3_600_000;

const job = (task, payload, options) => new TestJob(payload, { task, ...options });
const states = (node, task) => node.jobs(task).map(({ state }) => state);
const range = (count) => Array.from({ length: count }, (_, n) => n);
/** A node with `main` as the task `a.main`, and some tasks for it to call. */
const nodeWith = (main) =>
  new TestNode()
    .task("a.main", main)
    .task("a.echo", (_, payload) => payload)
    .task("a.fatal", (_, why) => Promise.reject(new Fatal(why)))
    .task("a.listen", (ctx) => ctx.signal("go"));

/** What `work` throws. */
function thrownBy(work) {
  try {
    work();
  } catch (error) {
    return error;
  }
  return assert.fail("it threw nothing");
}

test("a single run waits for a signal, and the next gets what the test has sent", async () => {
  const [node, order] = [new TestNode(), new TestJob()];
  const approve = (ctx) => ctx.signal("approval", HOUR);
  const report = await node.run(order, approve);
  assert.equal(report.outcome, "waiting");
  assert.deepEqual(report.waitingFor, { reason: "signal", name: "approval", until: new Date(START + HOUR) });
  assert.throws(() => report.result, /waiting: signal "approval"/);
  node.signal(order, "approval", { by: "Ada", big: 2n ** 64n });
  assert.deepEqual([(await node.run(order, approve)).result, order.attempt], [{ by: "Ada", big: 2n ** 64n }, 1]);
});

test("running to the end leaves a job that waits with no timeout, and goes on from its record", async () => {
  const node = nodeWith((ctx) => [ctx.signal("go"), ctx.signal("go")]);
  const record = await node.runToEnd(job("a.main"));
  assert.deepEqual([record.state, record.attempt, record.waitingFor], ["waiting", 0, { reason: "signal", name: "go" }]);
  node.signal(record, "other");
  assert.equal(record.state, "waiting");
  node.signal(record, "go", false);
  node.signal(record.id, "go");
  assert.deepEqual((await node.runToEnd(record)).result, [false, true]);
  assert.deepEqual([record.attempt, record.waitingFor, node.now().getTime()], [1, undefined, START]);
});

test("a signal can be sent before the job is added, during its wait, or never", async () => {
  const node = nodeWith((ctx) => ctx.signal("go", HOUR) ?? "timed out");
  const early = job("a.main");
  node.signal(early, "go", "early");
  assert.equal((await node.runToEnd(early)).result, "early");

  const during = job("a.main");
  const record = node.add(during);
  await node.runFor(HOUR - 1);
  node.signal(during, "go", "during");
  assert.equal((await node.runToEnd(record)).result, "during");

  assert.equal((await node.runToEnd(job("a.main"))).result, "timed out");
  assert.equal(node.now() - START, 2 * HOUR - 1);
});

test("a signal that comes after the deadline goes to the next wait", async () => {
  const node = nodeWith((ctx) => [ctx.signal("go", HOUR) ?? null, ctx.signal("go", 0) ?? null, ctx.signal("go", 0) ?? null]);
  const record = node.add(job("a.main"));
  await node.runFor(0);
  node.advance(HOUR + 1);
  node.signal(record, "go", "late");
  assert.deepEqual((await node.runToEnd(record)).result, [null, "late", null]);
});

test("a signal that the test sends while the handler runs is not lost", async () => {
  const node = nodeWith((ctx) => {
    try {
      return ctx.signal("paid");
    } finally {
      ctx.http.get("https://pay.example.com/");
    }
  });
  const record = node.add(job("a.main"));
  node.http(() => (node.signal(record, "paid", 5), {}));
  assert.equal((await node.runToEnd(record)).result, 5);
});

test("the test's signals obey a node's rules", async () => {
  const node = nodeWith(() => {});
  const [ended, waiting] = [await node.runToEnd(job("a.main")), await node.runToEnd(job("a.listen"))];
  assert.throws(() => node.signal(ended, "go"), /is succeeded, so it takes no signal/);
  assert.throws(() => node.signal("nobody", "go"), /has no job nobody/);
  assert.throws(() => node.signal(waiting, "go", null), Invalid);
  assert.throws(() => node.signal(waiting, "a\nb"), Invalid);
  assert.throws(() => node.signal(waiting, "go", "x".repeat(4 << 20)), TooLarge);
  for (const n of range(1000)) node.signal(waiting, "other", n);
  assert.throws(() => node.signal(waiting, "go"), /as many signals as it can take/);
  assert.equal(waiting.state, "waiting");
});

test("a report lists the signals that a success sends, and the children that a wait starts", async () => {
  const sent = await new TestJob().run((ctx) => [ctx.sendSignal("job-7", "go"), ctx.sendSignal("job-8", "n", 0)]);
  assert.deepEqual(sent.signals, [{ id: "job-7", name: "go", value: true }, { id: "job-8", name: "n", value: 0 }]);
  const failed = await new TestJob().run((ctx) => Promise.reject(ctx.sendSignal("job-7", "go")));
  assert.deepEqual(failed.signals, []);

  const parent = job("a.main");
  const main = (ctx) => ctx.call("child", ".echo", 7, { priority: 2 });
  const { waitingFor, children } = await parent.run(main);
  assert.deepEqual(waitingFor, { reason: "children", name: "child" });
  assert.deepEqual(children.map((it) => [it.task, it.payload, it.job.priority]), [["a.echo", 7, 2]]);
  assert.deepEqual((await parent.run(main)).children, []);
  assert.equal((await nodeWith(main).runToEnd(parent)).result, 7);
});

test("a handler that catches its wait still waits, and can begin nothing", async () => {
  let errors;
  const node = nodeWith(async (ctx) => {
    errors = [thrownBy(() => ctx.signal("go")), thrownBy(() => ctx.call("undo", ".echo")), thrownBy(() => ctx.wait("pause", 1))];
    errors.push(await ctx.step("refund", () => assert.fail("it ran")).catch((error) => error));
    ctx.state.set("undone", true);
    ctx.enqueue(".echo");
  });
  await node.runToEnd(job("a.main"));
  assert.deepEqual(errors.map((error) => error.constructor), [Waiting, Waiting, Failed, Failed]);
  assert.ok(errors[0] instanceof Snooze);
  assert.deepEqual([states(node), node.get("undone")], [["waiting"], undefined]);
});

test("Promise.all over calls runs them one after another, and callAll side by side", async () => {
  const hours = async (main) => {
    const node = nodeWith(main);
    assert.deepEqual((await node.runToEnd(job("a.main"))).result, [0, 1, 2]);
    return (node.now() - START) / HOUR;
  };
  assert.equal(await hours((ctx) => Promise.all(range(3).map(async (n) => ctx.call(`c${n}`, ".echo", n, { delay: HOUR })))), 3);
  const jobs = range(3).map((payload) => ({ task: ".echo", payload, delay: HOUR }));
  assert.equal(await hours((ctx) => ctx.callAll("all", jobs).map(({ result }) => result)), 1);
});

test("callAll gives each child's id, and its result or its ChildError", async () => {
  let ends;
  const jobs = [{ task: ".echo", payload: "é" }, { task: ".bytes" }, { task: ".fatal", payload: "no" }, { task: ".listen" }];
  const node = nodeWith((ctx) => void (ends = ctx.callAll("all", jobs))).task("a.bytes", () => Uint8Array.of(255));
  const parent = await node.runToEnd(job("a.main"));
  node.cancel(node.jobs("a.listen")[0]);
  await node.runToEnd(parent);
  assert.deepEqual(ends.map(({ id }) => id), node.jobs().slice(1).map(({ id }) => id));
  assert.deepEqual(ends.map(({ state, result }) => result ?? state), ["é", Uint8Array.of(255), "dead", "cancelled"]);
  const { error } = ends[2];
  assert.ok(error instanceof ChildError);
  assert.deepEqual([error.id, error.state, error.message, ends[3].error.message], [ends[2].id, "dead", "no", "it was cancelled"]);
});

test("wrong arguments are Invalid", async () => {
  for (const [misuse, why] of [
    [(ctx) => ctx.signal("go", { timeout: 5 }), /timeout must be a number of milliseconds/],
    [(ctx) => ctx.signal(7), /name must be a string/],
    [(ctx) => ctx.sendSignal(undefined, "go"), /id must be a string/],
    [(ctx) => ctx.call(".echo", { n: 1 }), /task must be a string/],
    [(ctx) => ctx.callAll("all", { task: ".echo" }), /takes a list of jobs/],
    [(ctx) => ctx.callAll("all", [".echo"]), /takes a list of jobs/],
  ]) {
    const { outcome, error } = await new TestJob().run(misuse);
    assert.equal(outcome, "fatal");
    assert.match(error, why);
  }
});

test("a dead child kills its parent at once, and retrying both lets the parent go on", async () => {
  const node = nodeWith((ctx) => [ctx.call("first", ".echo", 1), ctx.call("second", ".fatal", "broken")]);
  const parent = await node.runToEnd(job("a.main"));
  const [child] = node.jobs("a.fatal");
  assert.deepEqual([parent.state, parent.attempt], ["dead", 1]);
  assert.match(parent.error, new RegExp(`^ChildError: job ${child.id} is dead: broken`));

  node.retry(parent);
  assert.equal((await node.runToEnd(parent)).state, "dead");

  node.task("a.fatal", (ctx) => ctx.signal("go"));
  node.retry(child);
  node.retry(parent);
  assert.equal((await node.runToEnd(parent)).state, "waiting");
  node.signal(child, "go", 2);
  assert.deepEqual((await node.runToEnd(parent)).result, [1, 2]);
  assert.equal(node.jobs().length, 3);
  assert.throws(() => node.retry(parent), /is succeeded, so it cannot be retried/);
});

test("a parent that was not retried gets its child's first end", async () => {
  const node = nodeWith((ctx) => [ctx.callAll("all", [{ task: ".fatal" }])[0].state, ctx.signal("go")]);
  const parent = await node.runToEnd(job("a.main"));
  node.task("a.fatal", () => "mended").retry(node.jobs("a.fatal")[0]);
  await node.runFor(0);
  node.signal(parent, "go");
  assert.deepEqual([(await node.runToEnd(parent)).result, node.jobs("a.fatal")[0].result], [["dead", true], "mended"]);
});

test("cancelling reaches descendants only with `children`", async () => {
  const node = nodeWith((ctx, depth) => ctx.call("next", depth > 0 ? ".main" : ".listen", depth - 1));
  const root = await node.runToEnd(job("a.main", 1));
  await node.runToEnd(job("a.listen"));
  node.cancel(root);
  assert.deepEqual(states(node), ["cancelled", "waiting", "waiting", "waiting"]);
  assert.throws(() => node.cancel(root), /is cancelled, so it cannot be cancelled/);
  node.cancel(root, { children: true });
  await node.runFor(0);
  assert.deepEqual(states(node), ["cancelled", "cancelled", "cancelled", "waiting"]);
});

test("a job cannot be cancelled or retried while the node runs", async () => {
  const node = nodeWith((ctx) => ctx.http.get("https://example.com/"));
  const record = node.add(job("a.main"));
  node.http(() => node.cancel(record));
  await assert.rejects(node.runToEnd(record), /the node is running jobs/);
});

test("a waiting job stays its group's head, keeps its unique key, and does not expire", async () => {
  const options = { group: "g", unique: "k", expiresIn: HOUR };
  const node = nodeWith((ctx, first) => [ctx.enqueue(".listen", null, options), first && ctx.enqueue(".echo", 1, { group: "g" })]);
  node.add(job("a.main", true));
  await node.runFor(2 * HOUR);
  await node.runToEnd(job("a.main", false));
  assert.deepEqual([states(node, "a.listen"), states(node, "a.echo")], [["waiting"], ["ready"]]);
  node.signal(node.jobs("a.listen")[0], "go");
  await node.runFor(0);
  assert.deepEqual(states(node), range(4).map(() => "succeeded"));
});

test("the error of a saved value that no longer fits starts with the words that a node goes by", async () => {
  const calling = (count) => (ctx) => ctx.callAll("x", range(count).map(() => ({ task: ".echo" })));
  const stepping = async (ctx) => ctx.signal(await ctx.step("x", () => "go"));
  for (const [before, after, start] of [
    [calling(2), calling(3), 'the result of the call "x" does not decode: it had 2 children, and now has 3'],
    [stepping, (ctx) => ctx.wait("x", 1), 'the result of the step "x" does not decode: '],
  ]) {
    const waiting = new TestJob();
    assert.equal((await waiting.run(before)).outcome, "waiting");
    const { outcome, error } = await waiting.run(after);
    assert.deepEqual([outcome, error.slice(0, start.length)], ["fatal", start]);
  }
});

test("a call that a new version makes in the place of a step starts its children, as on a node", async () => {
  const node = nodeWith(async (ctx) => ctx.signal(await ctx.step("x", () => "go")));
  const record = await node.runToEnd(job("a.main"));
  node.task("a.main", (ctx) => ctx.call("x", ".echo", 7)).signal(record, "go");
  assert.equal((await node.runToEnd(record)).result, 7);
});

test("a chain of calls has at most 100 jobs with a group", async () => {
  const chain = (length) => (ctx, depth) => (depth === length ? depth : ctx.call("next", ".main", depth + 1, { group: `g${depth}` }));
  assert.equal((await nodeWith(chain(101)).runToEnd(job("a.main", 0))).result, 101);
  assert.match((await nodeWith(chain(102)).runToEnd(job("a.main", 0))).error, /TooLarge: the chain of calls/);
});

test("a `then` job reads more than a page of results, in the order of their ends", async () => {
  const node = nodeWith((ctx) => {
    ctx.enqueue(".fatal", "last", { delay: HOUR });
    for (const n of range(1001)) ctx.enqueue(".echo", n);
    ctx.then(".collect", null, { results: true });
  });
  node.task("a.collect", (ctx) => Array.from(ctx.results(), ({ result, error }) => result ?? error.message));
  await node.runToEnd(job("a.main"));
  assert.deepEqual(node.jobs("a.collect")[0].result, [...range(1001), "last"]);
});

test("a TestJob can be given its results", async () => {
  const collect = (ctx) => [ctx.awaited, Array.from(ctx.results(), ({ id, state, result }) => [id, result ?? state])];
  const results = [{ result: 1 }, { id: "b", error: "no" }, { state: "duplicate" }];
  const expected = [
    { succeeded: 1, dead: 1, cancelled: 0, duplicates: 1 },
    [["test-follow-up-1", 1], ["b", "dead"], ["test-follow-up-3", "duplicate"]],
  ];
  assert.deepEqual((await new TestJob(null, { results }).run(collect)).result, expected);
  assert.deepEqual((await nodeWith(collect).runToEnd(job("a.main", null, { results }))).result, expected);
  assert.match((await new TestJob().run(collect)).error, /^Invalid: .*results: true/);
});

test("`once` rolls back a closure that fails, and never runs one that has committed again", async () => {
  const node = nodeWith(async (ctx) => {
    const paidIn = await ctx.sql("main").once("pay", (transaction) => {
      transaction.execute("UPDATE accounts");
      if (ctx.job.attempt === 1) throw new Error("not yet");
      return ctx.job.attempt;
    });
    if (ctx.job.attempt === 2) throw new Error("after the commit");
    return paidIn;
  });
  const { result, runs } = await node.sql("main", () => 1).runToEnd(job("a.main"));
  assert.equal(result, 2);
  const sent = runs.map(({ statements }) => statements.map(([statement]) => statement));
  assert.deepEqual(sent, [["BEGIN", "UPDATE accounts", "ROLLBACK"], ["BEGIN", "UPDATE accounts", "COMMIT"], []]);
});

test("`once` commits nothing if its result cannot be saved, and is a step to the rest of the context", async () => {
  for (const work of [() => "x".repeat(4 << 20), () => ({ toJSON: () => JSON.parse("{") }), (ctx) => ctx.signal("go")]) {
    const node = new TestNode().sql("main", () => 1);
    const { outcome, statements } = await node.run(new TestJob(), (ctx) => ctx.sql("main").once("pay", () => work(ctx)));
    assert.deepEqual([outcome, statements], ["fatal", [["BEGIN", []], ["ROLLBACK", []]]]);
  }
});

test("a batch handler has none of these", async () => {
  for (const use of [
    (ctx) => ctx.signal("go"),
    (ctx) => ctx.sendSignal("id", "go"),
    (ctx) => ctx.call("child", ".echo"),
    (ctx) => [...ctx.results()],
    (ctx) => ctx.sql("main").once("pay", () => {}),
  ]) {
    assert.match((await new TestJob().run(batch(use))).error, /^Invalid: a batch handler cannot/);
  }
});

test("the manual's workflow passes a strict type check, and its test passes", async () => {
  const blocks = Object.fromEntries(codeBlocks("reference/javascript.md", "ts"));
  const files = { "order.ts": blocks["order.ts"], "order.test.ts": blocks["order.test.ts"] };
  for (const [name, source] of Object.entries(files)) {
    files[name.replace(/ts$/, "js")] = (await transform(source, { loader: "ts" })).code;
  }
  const project = newProject(files);
  assert.deepEqual(await typeErrors(project, ["order.test.ts"]), []);
  await import(join(project, "order.test.js"));
});
