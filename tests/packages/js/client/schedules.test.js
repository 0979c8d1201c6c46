// Schedules that are made at run time, on a node and on the fake.

import assert from "node:assert/strict";
import { describe, it } from "node:test";

import { Conflict, NotFound, Refused, Unreachable } from "thallo/client";
import { FakeClient } from "thallo/testing";

import { spoilFirstChange, startProxy, until } from "../support/index.js";
import { collect, idleQueue, patientClient, rejection, useNode } from "./common.js";

const YEARLY = { cron: "0 0 1 1 *", job: { task: "a.b" } };
const namesOf = async (schedules) => (await collect(schedules)).map(({ name }) => name);

function answersAsANodeDoes(clientOf) {
  it("gives back what was set, in a form that can be set again", async () => {
    const client = clientOf();
    const job = { task: "a.b", payload: { run_at: 2n ** 64n }, queue: "q", delay: 90_500, maxAttempts: 2, headers: { a_b: "c" } };
    const settings = { cron: "30 2 * * *", zone: "Europe/Paris", overlap: "queue", missed: "all", job };
    const made = await client.setSchedule("report-7", settings);
    for (const { name, origin, paused, task, queue, lastRun, skipped, ...rest } of [made, await client.schedule("report-7")]) {
      assert.deepEqual([name, origin, paused, task, queue, lastRun, skipped], ["report-7", "store", false, "a.b", "q", null, 0]);
      for (const key in settings) assert.deepEqual(rest[key], settings[key]);
    }
    const changed = await client.setSchedule("report-7", { cron: "@daily", job: made.job });
    assert.deepEqual([changed.zone, changed.overlap, changed.missed, changed.job], ["UTC", "skip", "once", job]);
  });

  it("lists by name and by prefix, and deletes", async () => {
    const client = clientOf();
    for (const name of ["list-b", "list-a", "lisp"]) await client.setSchedule(name, YEARLY);
    assert.deepEqual(await namesOf(client.schedules({ prefix: "list-" })), ["list-a", "list-b"]);
    await client.deleteSchedule("list-a");
    assert.deepEqual(await namesOf(client.schedules({ prefix: "lis" })), ["lisp", "list-b"]);
    for (const method of ["schedule", "deleteSchedule", "pauseSchedule", "resumeSchedule", "runSchedule"]) {
      await rejection(client[method]("list-a"), NotFound, /list-a/);
    }
  });

  it("keeps a schedule paused until it is resumed", async () => {
    const client = clientOf();
    await client.setSchedule("pausing", YEARLY);
    const { paused, nextRun } = await client.pauseSchedule("pausing");
    assert.deepEqual([paused, nextRun], [true, null]);
    assert.equal((await client.setSchedule("pausing", { ...YEARLY, cron: "0 0 2 1 *" })).paused, true);
    assert.equal((await client.resumeSchedule("pausing")).paused, false);
  });

  it("runs a schedule's job now", async () => {
    const [client, queue] = [clientOf(), idleQueue()];
    await client.setSchedule("by-hand", { ...YEARLY, job: { task: "a.b", queue, payload: Uint8Array.of(255) } });
    const job = await client.job((await client.runSchedule("by-hand")).id);
    assert.deepEqual([job.task, job.queue, job.group, job.payload], ["a.b", queue, "schedule:by-hand", Uint8Array.of(255)]);
    assert.deepEqual(Object.keys(job.headers), ["scheduled_for"]);
  });

  it("refuses wrong settings, and stores nothing", async () => {
    const client = clientOf();
    for (const [change, why] of [
      [{ cron: undefined }, /`cron` must be a string/],
      [{ overlap: "never" }, /overlap|never/],
      [{ tz: "UTC" }, /no option `tz`/],
      [{ job: "a.b" }, /`job` must be an object/],
      [{ job: { task: "a.b", id: "1" } }, /takes no `id`/],
      [{ job: { task: "a.b", runAt: new Date() } }, /takes no `runAt`/],
      [{ job: { task: "a.b", delay: "5s" } }, /`delay` must be a number/],
    ]) {
      await rejection(client.setSchedule("wrong", { ...YEARLY, ...change }), Refused, why);
    }
    await rejection(client.schedule("wrong"), NotFound);
  });
}

describe("a client of a node's schedules", () => {
  const shared = useNode({ config: `[schedule.filed]\ncron = "0 0 1 1 *"\njob = { task = "probe.main" }` });
  answersAsANodeDoes(() => shared.client);

  async function losingReply(t) {
    const proxy = await startProxy(t, shared.node.url, spoilFirstChange((exchange) => exchange.dropReply()));
    return patientClient(proxy.url);
  }

  it("sets a schedule that ticks, and gives the result of a run by hand", async () => {
    const { client } = shared;
    await client.setSchedule("often", { cron: "* * * * * *", job: { task: "math.add", payload: { a: 2, b: 3 } } });
    const { tick, job } = await until("it has ticked", async () => (await client.schedule("often")).lastRun);
    assert.deepEqual([tick instanceof Date, await client.result(job)], [true, 5]);
    await client.pauseSchedule("often");
    assert.equal(await (await client.runSchedule("often")).result(), 5);
  });

  it("cannot set or delete a configuration file's, nor set a wrong pattern", async () => {
    const { client } = shared;
    const filed = await until("it is listed", async () => (await collect(client.schedules({ prefix: "filed" })))[0]);
    assert.deepEqual([filed.origin, filed.job], ["file", undefined]);
    await rejection(client.setSchedule("filed", YEARLY), Conflict);
    await rejection(client.deleteSchedule("filed"), Conflict);
    await rejection(client.setSchedule("wrong", { ...YEARLY, cron: "often" }), Refused, /often/);
  });

  it("reads the durations of a job that was set by other means", async () => {
    const job = { task: "a.b", delay: "1week 2d", timeout: "2 hours 5min", unique: "u", unique_for: "1.5s 20us" };
    await shared.node.api("PUT", "/v1/schedules/spelled", { ...YEARLY, job });
    const { delay, timeout, uniqueFor } = (await shared.client.schedule("spelled")).job;
    assert.deepEqual([delay, timeout, uniqueFor], [9 * 86_400_000, 125 * 60_000, 1500]);
  });

  it("reads page after page", async (t) => {
    for (const name of ["page-1", "page-2", "page-3"]) await shared.client.setSchedule(name, YEARLY);
    const proxy = await startProxy(t, shared.node.url, (it) => Object.assign(it, { path: `${it.path}&limit=2` }).pass());
    assert.deepEqual(await namesOf(patientClient(proxy.url).schedules({ prefix: "page-" })), ["page-1", "page-2", "page-3"]);
    assert.equal(proxy.requests.length, 2);
  });

  it("sets and deletes though a reply is lost, and does not run a job twice", async (t) => {
    const queue = idleQueue();
    await (await losingReply(t)).setSchedule("lossy", { ...YEARLY, job: { task: "a.b", queue } });
    assert.equal((await rejection((await losingReply(t)).runSchedule("lossy"), Unreachable)).mayHaveActed, true);
    assert.equal((await collect(shared.client.jobs({ queue }))).length, 1);
    await (await losingReply(t)).deleteSchedule("lossy");
    await rejection(shared.client.schedule("lossy"), NotFound);
  });
});

describe("a FakeClient's schedules", () => {
  answersAsANodeDoes(() => new FakeClient());

  it("are forgotten by `clear`", async () => {
    const client = new FakeClient();
    await client.setSchedule("yearly", YEARLY);
    client.clear();
    assert.deepEqual(await collect(client.schedules()), []);
  });
});
