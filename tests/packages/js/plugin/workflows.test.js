// Builds a plugin that waits for signals and children, and runs it on a real node.

import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";

import pg from "pg";
import { Conflict, JobCancelled, JobDead } from "thallo/client";

import { collect, patientClient, range, rejection, TOKEN } from "../client/common.js";
import { buildPlugin, newProject, startNode, startPostgres, until } from "../support/index.js";

const HOUR = 3_600_000;

const FLOWS = `
import { batch, ChildError, Fatal, Retry, Snooze, Waiting } from "thallo";

const shown = ({ id, state, result, error }) => ({ id, state, value: error ? error.message : result });

export const echo = (ctx, payload) => payload;
export const bytes = () => Uint8Array.of(255, 0);
export const fatal = (ctx, why) => Promise.reject(new Fatal(why));
export const listen = (ctx, timeouts) => timeouts.map((timeout) => ctx.signal("go", timeout) ?? "timed out");
export const tell = (ctx, id) => [ctx.sendSignal(id, "go"), ctx.sendSignal(id, "go", { from: ctx.job.id })];
export const one = (ctx, { task, payload, ...options }) => ctx.call("child", task, payload, options);
export const all = (ctx, jobs) => ctx.callAll("children", jobs).map(shown);
export const length = (ctx) => ctx.call("child", ".bytes").length;

export function mended(ctx) {
  if (!ctx.state.get("mended")) throw new Fatal("broken");
  return "mended";
}
export const mend = (ctx) => ctx.state.set("mended", true);

export function recovers(ctx) {
  try {
    return ctx.call("child", ".fatal", "declined");
  } catch (error) {
    if (!(error instanceof ChildError)) throw error;
    return [error.state, error.message, ctx.call("undo", ".echo", error.id)];
  }
}

export async function swallows(ctx) {
  try {
    return ctx.signal("go");
  } catch (error) {
    const undone = await ctx.step("undo", () => "undone").catch((refusal) => refusal.name);
    console.log(error instanceof Waiting && error instanceof Snooze, undone);
    ctx.enqueue(".echo");
    return "swallowed";
  }
}

export async function together(ctx) {
  // This shows in the job's log if a wait leaves a rejection behind.
  const note = (reason) => console.log("unhandled: " + reason);
  process.on("unhandledRejection", note);
  try {
    const first = await Promise.all([1, 2].map(async (n) => ctx.call("async " + n, ".echo", n)));
    const second = await Promise.all([ctx.call("plain", ".echo", 3), ctx.signal("go")]);
    const third = await Promise.allSettled([5, 6].map(async (n) => ctx.call("settled " + n, ".echo", n)));
    return [...first, ...second, ...third.map(({ value }) => value)];
  } finally {
    await new Promise((resolve) => setImmediate(resolve));
    process.off("unhandledRejection", note);
  }
}

export async function forgets(ctx) {
  const [first, second] = [1, 2].map(async (n) => ctx.call("call " + n, ".echo", n));
  return [await first, await second];
}

export const changes = (ctx) => {
  const ends = ctx.callAll("children", Array.from({ length: 1 + ctx.job.attempt }, () => ({ task: ".echo" })));
  throw new Retry("with " + ends.length, { after: 0 });
};

export async function stepBecomesWait(ctx) {
  if (ctx.job.attempt > 1) return ctx.wait("x", 1);
  await ctx.step("x", () => "no time");
  throw new Retry("again", { after: 0 });
}

export function fanOut(ctx, count) {
  ctx.enqueue(".fatal", "no");
  for (let n = 0; n < count; n++) ctx.enqueue(".echo", n);
  return ctx.then(".gather", null, { results: true });
}
export const gather = (ctx) => Array.from(ctx.results(), shown);

export async function pay(ctx, { database, failsUntil }) {
  const paid = await ctx.sql(database).once("pay", async (transaction) => {
    const [row] = transaction.query("INSERT INTO payments VALUES ($1, $2) RETURNING attempt", [ctx.job.id, ctx.job.attempt]);
    await new Promise((resolve) => setTimeout(resolve, 1));
    if (ctx.job.attempt < failsUntil) throw new Retry("inside", { after: 0 });
    return { ...row, at: new Date(0) };
  });
  if (ctx.job.attempt === failsUntil) throw new Retry("after the commit", { after: 0 });
  return [paid, ctx.signal("go")];
}

export function count(ctx, times) {
  const add = (transaction) => transaction.query("UPDATE counter SET n = n + 1 RETURNING n")[0].n;
  return Promise.all(Array.from({ length: times }, (_, n) => ctx.sql("main").once("add " + n, add)));
}

export const inBatch = batch((ctx) => [ctx.signal("go")]);
`;

describe("a workflow on a node", () => {
  let database, connection, node, client;
  before(async () => {
    database = await startPostgres();
    connection = new pg.Client(database.url);
    await connection.connect();
    await connection.query("CREATE TABLE payments (job text, attempt integer); CREATE TABLE counter AS SELECT 0 AS n");
    const flows = await buildPlugin(newProject({ "flows/plugin.js": FLOWS }), "flows");
    const config = `[plugin.flows]\nsql = { main = "${database.url}", local = "sqlite:local.db" }`;
    node = await startNode({ token: TOKEN, plugins: { flows }, config });
    client = patientClient(node.url);
  });
  after(async () => {
    await node?.stop();
    await connection?.end();
    await database?.stop();
  });

  const start = (task, payload, fields) => client.enqueue(`flows.${task}`, payload, fields);
  const run = async (...job) => (await start(...job)).result();
  const errorOf = async (...job) => (await rejection(run(...job), JobDead)).job.error;
  const childrenOf = ({ id }) => collect(client.jobs({ parent: id }));
  const waitingFor = (reason, { id }) =>
    until(`job ${id} waits for ${reason}`, async () => {
      const job = await client.job(id);
      return job.state === "waiting" && job.waitingFor.reason === reason && job;
    });

  it("waits for signals with no attempt spent, and gets them in order", async () => {
    const handle = await start("listen", [null, HOUR]);
    assert.equal((await waitingFor("signal", handle)).attempt, 0);
    assert.deepEqual((await collect(client.jobs({ state: "waiting", task: "flows.listen" }))).map(({ id }) => id), [handle.id]);
    await handle.signal("go", { big: 2n ** 64n });
    await client.signal(handle.id, "go", false);
    assert.deepEqual(await handle.result(), [{ big: 2n ** 64n }, false]);
    assert.equal((await client.job(handle.id)).attempt, 1);
    await rejection(handle.signal("go"), Conflict);
  });

  it("gives undefined once a signal's time is up", async () => {
    assert.deepEqual(await run("listen", [0, 50]), ["timed out", "timed out"]);
  });

  it("sends signals to another job", async () => {
    const listener = await start("listen", [null, null]);
    const sender = await start("tell", listener.id);
    assert.deepEqual(await listener.result(), [true, { from: sender.id }]);
  });

  it("gives a child its options, and its parent its result", async () => {
    const parent = await start("one", { task: ".echo", payload: { é: 1 }, priority: 3, timeout: HOUR }, { tenant: "acme" });
    assert.deepEqual(await parent.result(), { é: 1 });
    const [{ id, priority, timeout, tenant }] = await childrenOf(parent);
    assert.deepEqual([priority, timeout, tenant], [3, HOUR, "acme"]);
    assert.deepEqual((await client.job(parent.id)).calls, [{ name: "child", count: 1, first: [id] }]);
    assert.equal(await run("length"), 2);
  });

  it("gives how each child has ended, in their order", async () => {
    const jobs = [{ task: ".echo", delay: HOUR }, { task: ".fatal", payload: "no" }, { task: ".echo", payload: 1 }];
    const parent = await start("all", jobs);
    const [{ first: ids }] = (await waitingFor("children", parent)).calls;
    await client.cancel(ids[0]);
    assert.deepEqual(await parent.result(), [
      { id: ids[0], state: "cancelled", value: "it was cancelled" },
      { id: ids[1], state: "dead", value: "no" },
      { id: ids[2], state: "succeeded", value: 1 },
    ]);
    assert.deepEqual(await run("all", []), []);
  });

  it("lets a handler catch a ChildError, and go on", async () => {
    const parent = await start("recovers");
    const result = await parent.result();
    assert.deepEqual(result, ["dead", "declined", (await childrenOf(parent)).find(({ state }) => state === "dead").id]);
  });

  it("is dead at once of a ChildError, and goes on once the child and it are retried", async () => {
    const parent = await start("one", { task: ".mended" });
    const { job } = await rejection(parent.result(), JobDead);
    const [child] = await childrenOf(parent);
    assert.equal(job.attempt, 1);
    assert.match(job.error, new RegExp(`^ChildError: job ${child.id} is dead: broken\n {4}at .*plugin\\.js`));
    await run("mend");
    await client.retry(child.id);
    await client.retry(parent.id);
    assert.equal(await parent.result(), "mended");
  });

  it("waits though its handler catches the wait, and runs no step meanwhile", async () => {
    const handle = await start("swallows");
    const { log, steps } = await waitingFor("signal", handle);
    assert.deepEqual([log.map(({ message }) => message), steps], [["true Failed"], []]);
    await handle.signal("go", "heard");
    assert.deepEqual([await handle.result(), await childrenOf(handle)], ["heard", []]);
  });

  it("can wait inside Promise.all and Promise.allSettled, with no rejection left unhandled", async () => {
    const handle = await start("together");
    await waitingFor("signal", handle);
    await handle.signal("go", 4);
    assert.deepEqual(await handle.result(), [1, 2, 3, 4, 5, 6]);
    const { attempt, log, failures } = await client.job(handle.id);
    assert.deepEqual([attempt, log, failures, (await childrenOf(handle)).length], [1, [], [], 5]);
  });

  it("spends no attempt on a wait that its handler has left unhandled", async () => {
    assert.deepEqual(await run("forgets", null, { maxAttempts: 1 }), [1, 2]);
  });

  it("is cancelled with its descendants", async () => {
    const root = await start("one", { task: ".one", payload: { task: ".listen", payload: [null] } });
    await waitingFor("children", root);
    const [child] = await childrenOf(root);
    const [{ first: [grandchild] }] = (await waitingFor("children", child)).calls;
    await waitingFor("signal", { id: grandchild });
    assert.deepEqual(await client.cancel(root.id, { children: true }), { descendants: 2 });
    for (const id of [root.id, child.id, grandchild]) await rejection(client.result(id), JobCancelled);
  });

  it("starts the error of a saved value that no longer fits with the words that the node goes by", async () => {
    assert.match(await errorOf("changes"), /^the result of the call "children" does not decode: it had 2 children, and now has 3/);
    assert.match(await errorOf("stepBecomesWait"), /^the result of the step "x" does not decode: /);
  });

  it("gives a `then` job more than a page of results", async () => {
    const ends = await client.result(await run("fanOut", 1001));
    const valuesOf = (wanted) => ends.filter(({ state }) => state === wanted).map(({ value }) => value);
    assert.deepEqual([valuesOf("succeeded").toSorted((a, b) => a - b), valuesOf("dead")], [range(1001), ["no"]]);
    assert.match(await errorOf("gather"), /^Invalid: /);
  });

  it("commits the SQL of `once` one time, through a rollback, a retry and a wait", async () => {
    const handle = await start("pay", { database: "main", failsUntil: 2 });
    await waitingFor("signal", handle);
    await handle.signal("go");
    assert.deepEqual(await handle.result(), [{ attempt: 2, at: "1970-01-01T00:00:00.000Z" }, true]);
    assert.deepEqual((await connection.query("SELECT * FROM payments")).rows, [{ job: handle.id, attempt: 2 }]);
  });

  it("runs more `once` steps in a Promise.all than there are connections, on one row", async () => {
    assert.deepEqual(await run("count", 20, { timeout: 60_000, maxAttempts: 1 }), range(20).map((n) => n + 1));
  });

  it("refuses `once` on another database, and a wait in a batch handler", async () => {
    assert.match(await errorOf("pay", { database: "local" }), /^Invalid: .*PostgreSQL/);
    assert.match(await errorOf("inBatch"), /^Invalid: .*batch/);
  });
});
