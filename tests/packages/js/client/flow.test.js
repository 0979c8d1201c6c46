// Tenants, debouncing and expiry, through the client and through the fake one.

import assert from "node:assert/strict";
import { describe, it } from "node:test";

import { JobCancelled, Refused } from "thallo/client";
import { FakeClient } from "thallo/testing";

import { spoilFirstChange, startProxy, STORES } from "../support/index.js";
import { collect, idleQueue, patientClient, payloadsIn, range, rejection, useNode } from "./common.js";

const HOUR = 3_600_000;

/** The tests that a real client and a fake one must both pass. */
function sharedTests(getClient) {
  it("shows a job's tenant, cost, debounce and expiry, and filters by tenant", async () => {
    const [client, queue, expiresAt] = [getClient(), idleQueue(), new Date(Date.now() + HOUR)];
    const fields = { tenant: "acme", cost: 7, unique: "k", debounce: HOUR, debounceMax: 2 * HOUR, expiresIn: 3 * HOUR };
    const first = await client.job((await client.enqueue("a.b", 1, { queue, ...fields })).id);
    assert.deepEqual(first, { ...first, ...fields, state: "scheduled" });
    assert.equal(Math.round((first.expiresAt - first.enqueuedAt) / HOUR), 3);
    await client.enqueue("a.b", 2, { queue, tenant: "other", expiresAt });
    const listed = await collect(client.jobs({ queue, tenant: "other" }));
    assert.deepEqual(listed.map((job) => [job.payload, job.expiresAt, job.waitingFor]), [[2, expiresAt, null]]);
  });

  it("gives a debounced job the last payload and headers", async () => {
    const [client, fields] = [getClient(), { queue: idleQueue(), unique: "k", debounce: HOUR }];
    const first = await client.enqueue("a.b", Uint8Array.of(255), { ...fields, headers: { a: "1" } });
    const last = await client.enqueue("a.b", "last", { ...fields, headers: { b: "2" }, priority: 9 });
    await client.enqueue("a.b", "not debounced", { ...fields, debounce: undefined });
    assert.deepEqual([first.duplicate, last.duplicate, last.id], [false, true, first.id]);
    const { payload, headers, priority } = await client.job(first.id);
    assert.deepEqual([payload, headers, priority], ["last", { b: "2" }, 0]);
  });

  it("stores one more job behind a holder of the key that takes no update", async () => {
    const [client, fields] = [getClient(), { queue: idleQueue(), unique: "k" }];
    const holder = await client.enqueue("a.b", "holder", { ...fields, uniqueFor: HOUR });
    const update = (payload) => client.enqueue("a.b", payload, { ...fields, debounce: HOUR });
    const [successor, absorbed] = [await update("first"), await update("last")];
    assert.deepEqual([successor.duplicate, absorbed.id], [false, successor.id]);
    assert.deepEqual([(await client.job(holder.id)).payload, (await client.job(successor.id)).payload], ["holder", "last"]);
  });

  it("does not drop an update for the uniqueFor of a job that has ended", async () => {
    const [client, fields] = [getClient(), { queue: idleQueue(), unique: "k" }];
    await client.cancel((await client.enqueue("a.b", 1, { ...fields, uniqueFor: HOUR })).id);
    assert.equal((await client.enqueue("a.b", 2, { ...fields, debounce: HOUR })).duplicate, false);
  });

  it("lists, limits, pauses and resumes tenants", async () => {
    const [client, queue, tenant] = [getClient(), idleQueue(), "a/b é.."];
    await client.enqueueAll(["small", tenant, tenant].map((name) => ({ task: "a.b", queue, tenant: name })));
    const status = async () => (await client.tenants({ queue, tenant }))[0];
    const { waitingSince, ...before } = await status();
    const unset = { concurrency: null, rate: null, weight: 1, overridden: false, paused: false, pausedUntil: null };
    assert.deepEqual(before, { queue, tenant, backlog: 2, ready: 2, running: 0, throttledUntil: null, ...unset });
    assert.ok(waitingSince instanceof Date);
    assert.deepEqual((await client.tenants({ queue })).map((each) => each.tenant), [tenant, "small"]);
    assert.equal((await client.tenants({ queue, limit: 1 })).length, 1);

    await client.limitTenant(queue, tenant, { concurrency: 2, rate: "100/m" });
    await client.limitTenant(queue, tenant, { weight: 3 });
    const paused = await client.pauseTenant(queue, tenant);
    assert.deepEqual(paused, { done: `tenant ${tenant} of queue ${queue} is paused`, warning: null });
    const set = { concurrency: 2, rate: "100/m", weight: 3, overridden: true, paused: true };
    assert.deepEqual(await status(), { ...before, waitingSince, ...set });

    await client.pauseTenant(queue, tenant, { for: 5 * HOUR });
    assert.equal(Math.round(((await status()).pausedUntil - Date.now()) / HOUR), 5);
    await client.resumeTenant(queue, tenant);
    await client.limitTenant(queue, tenant, { reset: true });
    assert.deepEqual(await status(), { ...before, waitingSince });
  });

  it("refuses a wrong change of a tenant", async () => {
    const client = getClient();
    await rejection(client.limitTenant("q", "t", {}), Refused, /give a `concurrency`/);
    await rejection(client.limitTenant("q", "t", { weight: 0 }), Refused, /`weight` must be a whole number from 1/);
    await rejection(client.limitTenant("q", "t", { concurency: 1 }), Refused, /no option `concurency`/);
    await rejection(client.pauseTenant("q", "t", { for: "10m" }), Refused, /number of milliseconds/);
    await rejection(client.resumeTenant("q", ""), Refused, /the tenant is empty/);
    await rejection(client.tenants({ task: "a" }), Refused, /task/);
    await assert.rejects(client.pauseTenant("q", "t", { signal: AbortSignal.abort() }), { name: "AbortError" });
  });
}

describe("a FakeClient", () => {
  sharedTests(() => new FakeClient());

  it("lists a debounced job once, with its last payload, also from an outbox", async () => {
    const [client, fields] = [new FakeClient(), { unique: "k", debounce: 5, tenant: "acme" }];
    const { id } = await client.enqueue("a.b", 1, { ...fields, headers: { a: "b" } });
    await client.enqueueIn(null, "a.b", 2, fields);
    assert.deepEqual(client.enqueued, [{ id, task: "a.b", queue: "default", payload: 2, ...fields }]);
  });
});

for (const store of STORES) {
  describe(`a client of a node on ${store}`, () => {
    const shared = useNode({ store });
    sharedTests(() => shared.client);

    it("says what a job waits for", async () => {
      const { client } = shared;
      const holder = await client.enqueue("probe.echo", 1, { unique: "waits", delay: HOUR });
      const { waitingFor, runAt } = await client.job(holder.id);
      assert.deepEqual(waitingFor, { reason: "time", message: waitingFor.message, job: null, until: runAt });
      const successor = await client.enqueue("probe.echo", 2, { unique: "waits", debounce: 1 });
      const { reason, job, message } = (await client.job(successor.id)).waitingFor;
      assert.deepEqual([reason, job, message.includes(holder.id)], ["unique_key", holder.id, true]);
    });

    it("says that a job has expired", async () => {
      const handle = await shared.client.enqueue("probe.echo", 1, { expiresAt: new Date(1000) });
      await rejection(handle.result(), JobCancelled, /was cancelled: expired$/);
    });

    it("passes on the warning for a queue that does not exist", async () => {
      assert.match((await shared.client.pauseTenant("no-such-queue", "t")).warning, /no queue is named/);
    });

    for (const loss of ["dropReply", "dropRequest"]) {
      it(`lets the last of many concurrent updates win, after ${loss} and a refusal`, async (t) => {
        const fields = { queue: idleQueue(), unique: "k", debounce: HOUR };
        const updates = (payloads) => payloads.map((payload) => client.enqueue("a.b", payload, fields));
        let later;
        const spoil = (exchange) => {
          // These wait behind the request that is about to be sent again. Only the node refuses the one in the middle.
          later = Promise.allSettled(updates([50, "x".repeat(5 << 20), 51, 52]));
          return exchange[loss]();
        };
        const client = patientClient((await startProxy(t, shared.node.url, spoilFirstChange(spoil))).url);
        const handles = await Promise.all(updates(range(50)));
        assert.deepEqual((await later).map(({ status }) => status), ["fulfilled", "rejected", "fulfilled", "fulfilled"]);
        assert.equal(new Set(handles.map(({ id }) => id)).size, 1);
        assert.deepEqual(await payloadsIn(shared.client, fields.queue), [52]);
      });
    }

    it("does not let a resend undo another client's later update", async (t) => {
      const fields = { queue: idleQueue(), unique: "k", debounce: HOUR };
      const spoil = (exchange) => exchange.dropReply(() => shared.client.enqueue("a.b", "later", fields));
      const proxy = await startProxy(t, shared.node.url, spoilFirstChange(spoil));
      await shared.client.enqueue("a.b", "first", fields);
      await patientClient(proxy.url).enqueue("a.b", "resent", fields);
      assert.deepEqual([proxy.requests.length, await payloadsIn(shared.client, fields.queue)], [2, ["later"]]);
    });
  });
}
