// The client's signals, on a node and on the fake. ../plugin/workflows.test.js has handlers that receive them.

import assert from "node:assert/strict";
import { describe, it } from "node:test";

import { Conflict, NotFound, Refused } from "thallo/client";
import { FakeClient } from "thallo/testing";

import { spoilFirstChange, startProxy } from "../support/index.js";
import { collect, idleQueue, patientClient, rejection, useNode } from "./common.js";

const valuesOf = async (client, { id }) => (await client.job(id)).signals.map(({ name, value }) => [name, value]);
const idleJob = (client, fields) => client.enqueue("a.b", null, { queue: idleQueue(), ...fields });

function answersAsANodeDoes(clientOf) {
  it("keeps a job's signals in order, with their values as they were sent", async () => {
    const client = clientOf();
    const job = await idleJob(client);
    const value = { paid_at: "today", at: 1, payload_text: "", big: 2n ** 64n };
    assert.deepEqual(await client.signal(job.id, "a/b é..", value), { id: job.id, name: "a/b é..", duplicate: false });
    await job.signal("go");
    await job.signal("go", false);
    assert.deepEqual(await valuesOf(client, job), [["a/b é..", value], ["go", true], ["go", false]]);
    assert.ok((await client.job(job.id)).signals[0].at instanceof Date);
  });

  it("adds nothing for a key that the job has had", async () => {
    const client = clientOf();
    const [job, other] = [await idleJob(client), await idleJob(client)];
    const send = async (handle, value) => (await handle.signal("go", value, { key: "event-7" })).duplicate;
    assert.deepEqual([await send(job, 1), await send(job, 2), await send(other, 3)], [false, true, false]);
    assert.deepEqual(await valuesOf(client, job), [["go", 1]]);
    await client.cancel(job.id);
    assert.equal(await send(job, 1), true);
  });

  it("fails for a job that is unknown, has ended, or is another task's", async () => {
    const client = clientOf();
    const queue = idleQueue();
    const job = await idleJob(client, { queue, unique: "k" });
    await rejection(client.signal("nobody", "go"), NotFound);
    await rejection((await client.enqueue("c.d", null, { queue, unique: "k" })).signal("go"), Conflict, /another task/);
    await client.cancel(job.id);
    await rejection(job.signal("go"), Conflict);
    assert.deepEqual(await valuesOf(client, job), []);
  });

  it("refuses a wrong name, value or option", async () => {
    const job = await idleJob(clientOf());
    for (const [call, why] of [
      [[""], /name is empty/],
      [["a\nb"], /control character/],
      [["go", null], /cannot be `null`/],
      [["go", NaN], /cannot be `null`/],
      [["go", Promise.resolve(1)], /is a promise/],
      [["go", 1, { key: "a b" }], /visible ASCII/],
      [["go", 1, { timeout: 5 }], /no option `timeout`/],
    ]) {
      await rejection(job.signal(...call), Refused, why);
    }
  });

  it("takes a job that has ended for no error only when it cancels children", async () => {
    const client = clientOf();
    const { id } = await idleJob(client);
    assert.deepEqual(await client.cancel(id), { descendants: 0 });
    assert.deepEqual(await client.cancel(id, { children: true }), { descendants: 0 });
    await rejection(client.cancel(id, { children: false }), Conflict);
    await rejection(client.cancel(id, { child: true }), Refused, /no option `child`/);
    assert.deepEqual(await collect(client.jobs({ parent: id })), []);
  });
}

describe("a client that signals a node", () => {
  const shared = useNode();
  answersAsANodeDoes(() => shared.client);

  it("sends a signal once though its reply is lost, and reports no false duplicate", async (t) => {
    const proxy = await startProxy(t, shared.node.url, spoilFirstChange((exchange) => exchange.dropReply()));
    const job = await idleJob(shared.client);
    assert.equal((await patientClient(proxy.url).signal(job.id, "go", 1)).duplicate, false);
    assert.deepEqual([proxy.requests.length, await valuesOf(shared.client, job)], [2, [["go", 1]]]);
  });
});

describe("a FakeClient that signals", () => {
  answersAsANodeDoes(() => new FakeClient());

  it("records the signals that jobs have taken", async () => {
    const client = new FakeClient();
    const job = await idleJob(client);
    for (const value of [new Date(0), 2]) await job.signal("go", value, { key: "k" });
    assert.deepEqual(client.signals, [{ id: job.id, name: "go", value: "1970-01-01T00:00:00.000Z" }]);
    client.clear();
    assert.deepEqual(client.signals, []);
  });
});
