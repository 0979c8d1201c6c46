import assert from "node:assert/strict";
import { describe, it } from "node:test";

import { Client, JobDead, Refused, ResultTimeout } from "thallo/client";
import { FakeClient } from "thallo/testing";

import { collect, rejection, useNode, WRONG_JOBS } from "./common.js";

describe("a FakeClient", () => {
  const shared = useNode();

  it("records each job as its handler would get it", async () => {
    const client = new FakeClient();
    const payload = { at: new Date(0), big: 2n ** 64n, gone: undefined };
    const first = await client.enqueue("mailer", payload, { delay: 500, uniqueFor: 9, unique: "u" });
    payload.big = 0;
    const [second] = await client.enqueueAll([{ task: "a.b", payload: Buffer.from("1"), queue: "q" }]);
    const third = await client.enqueueIn(() => assert.fail("it is left alone"), "a.b");

    const sent = { at: "1970-01-01T00:00:00.000Z", big: 2n ** 64n };
    assert.deepEqual(client.enqueued, [
      { id: first.id, task: "mailer.main", queue: "default", payload: sent, delay: 500, unique: "u", uniqueFor: 9 },
      { id: second.id, task: "a.b", queue: "q", payload: Uint8Array.of(49) },
      { id: third.id, task: "a.b", queue: "default", table: "thallo_outbox" },
    ]);
    assert.deepEqual(client.enqueuedFor("mailer"), [client.enqueued[0]]);
    assert.ok(client instanceof Client);
    client.clear();
    assert.deepEqual(client.enqueued, []);
  });

  it("refuses what the real client refuses", async () => {
    const client = new FakeClient();
    for (const [task, payload, fields, why] of WRONG_JOBS) await rejection(client.enqueue(task, payload, fields), Refused, why);
    await rejection(client.enqueueIn({ getConnection() {} }, "a.b"), TypeError, /pool/);
    assert.deepEqual(client.enqueued, []);
  });

  it("ends jobs as the test says, and does not hang if the test has not said", async () => {
    const client = new FakeClient();
    const earlier = await client.enqueue("a.b");
    await rejection(earlier.result(), ResultTimeout, /`succeed` or `fail`/);
    client.succeed("a.b", { at: new Date(0) });
    assert.deepEqual(await earlier.result(), { at: "1970-01-01T00:00:00.000Z" });
    client.succeed("a.b", Uint8Array.of(255));
    assert.deepEqual(await (await client.enqueue("a.b")).result(), Uint8Array.of(255));
    client.fail("a.b", "declined");
    await rejection((await client.enqueueIn(null, "a.b")).result(), JobDead, /declined/);
    assert.deepEqual([await collect(await client.events()), await collect(client.schedules())], [[], []]);
  });

  it("answers as a real node does for jobs that nothing runs", async () => {
    async function transcript(client) {
      const queue = "idle";
      const steps = [
        () => client.enqueue("a", { n: 1 }, { id: "a/1", queue, unique: "u", timeout: 61_000, headers: { a_b: "c" } }),
        () => client.enqueue("a.b", 2, { id: "a/1", queue }),
        () => client.enqueue("a.b", 3, { queue, unique: "u" }),
        () => client.job("a/1"),
        () => client.retry("a/1"),
        () => client.cancel("a/1"),
        () => client.cancel("a/1"),
        () => client.result("a/1"),
        () => client.enqueue("b.c", Buffer.from("text"), { id: "2", queue, unique: "u", uniqueFor: 60_000, delay: 9e6 }),
        () => client.job("2"),
        () => client.cancel("2"),
        () => client.enqueue("b.c", 4, { queue, unique: "u" }),
        () => client.delete("2"),
        () => client.job("2"),
        () => client.retry("a/1"),
        () => collect(client.jobs({ queue, task: "a", state: ["ready"] })),
      ];
      const answers = [];
      for (const step of steps) answers.push(await step().catch((error) => [error.name, error.code]));
      const timeless = (key, value) => (key.endsWith("At") ? value !== null : value);
      return JSON.parse(JSON.stringify(answers, timeless));
    }
    // Only a node knows what a job waits for.
    const real = (await transcript(shared.client)).map((it) => (it?.waitingFor ? { ...it, waitingFor: null } : it));
    assert.deepEqual(await transcript(new FakeClient()), real);
  });
});
