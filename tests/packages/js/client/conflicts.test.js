import assert from "node:assert/strict";
import { describe, it } from "node:test";

import { Conflict, JobCancelled, NotFound, ThalloError, Unreachable } from "thallo/client";
import { FakeClient } from "thallo/testing";

import { spoilFirstChange, startProxy, STORES, until } from "../support/index.js";
import { idleQueue, patientClient, payloadsIn, range, rejection, useNode } from "./common.js";

const ID_TAKEN = /^the id \S+ belongs to a job of another task, a\.main: give this job an id of its own$/;

/** A queue with one job, of the task `a.main`, whose id is the queue's name. */
async function queueWithOwner(client) {
  const queue = idleQueue();
  await client.enqueue("a", "owner", { queue, id: queue, unique: "key" });
  return queue;
}

/** Forty jobs that take three requests. Those at the indexes `taken` have the id of the queue's first job. */
function largeJobs(queue, taken) {
  return range(40).map((n) => ({ task: "b", payload: [n, "x".repeat(60_000)], queue, id: taken.includes(n) ? queue : undefined }));
}

function testsOfEveryClient(getClient) {
  it("refuses an id that belongs to another task, and takes it for a duplicate under the same task", async () => {
    const client = getClient();
    const queue = await queueWithOwner(client);
    const error = await rejection(client.enqueue("b", 1, { queue, id: queue }), Conflict, ID_TAKEN);
    assert.deepEqual([error.code, error.mayHaveActed, error.inDoubt], ["conflict", false, []]);
    await rejection(client.enqueueAll([{ task: "b", queue, id: queue }]), Conflict, ID_TAKEN);
    const again = await client.enqueue("a.main", 2, { queue, id: queue });
    assert.deepEqual([again.duplicate, again.otherTask, await payloadsIn(client, queue)], [true, undefined, ["owner"]]);
  });

  it("fails only the concurrent calls that have a conflict", async () => {
    const client = getClient();
    const queue = await queueWithOwner(client);
    const ids = [undefined, queue, `${queue}/new`, `${queue}/new`];
    const calls = ["b", "b", "b", "c"].map((task, n) => client.enqueue(task, n, { queue, id: ids[n] }));
    await Promise.all([rejection(calls[1], Conflict, ID_TAKEN), rejection(calls[3], Conflict, /another task, b\.main/)]);
    assert.deepEqual([(await calls[0]).duplicate, (await calls[2]).id], [false, ids[2]]);
    assert.deepEqual(await payloadsIn(client, queue), ["owner", 0, 2]);
  });

  it("stores all other jobs of an enqueueAll, also those of later requests", async () => {
    const client = getClient();
    const queue = await queueWithOwner(client);
    const why = /^2 of 40 jobs were refused, and the others are stored; the first, at index 3: the id .* a\.main/;
    const { stored, conflicts, inDoubt } = await rejection(client.enqueueAll(largeJobs(queue, [3, 20])), Conflict, why);
    assert.deepEqual([conflicts.map(({ index }) => index), stored.length, inDoubt], [[3, 20], 38, []]);
    assert.match(conflicts[1].message, ID_TAKEN);
    assert.equal((await client.job(stored[3].id)).payload[0], 4);
    const numbers = (await payloadsIn(client, queue)).slice(1).map(([n]) => n);
    assert.deepEqual(numbers, range(40).filter((n) => n !== 3 && n !== 20));
  });

  it("gives no result of another task that holds the unique key", async () => {
    const client = getClient();
    const queue = await queueWithOwner(client);
    const fields = { queue, unique: "key" };
    const [same, other] = await client.enqueueAll([{ task: "a", ...fields }, { task: "b", ...fields }]);
    for (const handle of [other, await client.enqueue("b", 1, fields)]) {
      assert.deepEqual([handle.id, handle.duplicate, handle.otherTask], [queue, true, "a.main"]);
      await rejection(handle.result(), Conflict, /another task, a\.main, holds that unique key/);
    }
    await client.cancel(queue);
    await rejection(same.result(), JobCancelled);
  });

  it("gives an outbox's job no result of another task that has its id", async () => {
    const client = getClient();
    const queue = await queueWithOwner(client);
    const [same, other] = await Promise.all(["a", "b"].map((task) => client.enqueueIn(async () => {}, task, 1, { id: queue })));
    await rejection(other.result(), Conflict, ID_TAKEN);
    await client.cancel(queue);
    await rejection(same.result(), JobCancelled);
  });

  it("does not retry a job while one that has not ended holds its unique key", async () => {
    const client = getClient();
    const queue = await queueWithOwner(client);
    await client.cancel(queue);
    const holder = await client.enqueue("a", 1, { queue, unique: "key", uniqueFor: 3_600_000 });
    await rejection(client.retry(queue), Conflict, new RegExp(`while job ${holder.id} holds its unique key`));
    await client.cancel(holder.id);
    await client.retry(queue);
    assert.equal((await client.enqueue("a", 2, { queue, unique: "key" })).id, queue);
  });
}

describe("a FakeClient whose job meets another", () => testsOfEveryClient(() => new FakeClient()));

for (const store of STORES) {
  describe(`a client whose job meets another on ${store}`, () => {
    const shared = useNode({ store, config: "[partition.default]\nkeep_finished = { count = 1 }" });
    testsOfEveryClient(() => shared.client);

    it("sends concurrent calls once, though one has a conflict", async (t) => {
      const [queue, proxy] = [await queueWithOwner(shared.client), await startProxy(t, shared.node.url)];
      const client = patientClient(proxy.url);
      const ends = await Promise.allSettled([undefined, queue].map((id) => client.enqueue("b", 1, { queue, id })));
      assert.deepEqual([ends.map(({ status }) => status), proxy.requests.length], [["fulfilled", "rejected"], 1]);
    });

    it("leaves no job in doubt when a conflict's reply was lost", async (t) => {
      const queue = await queueWithOwner(shared.client);
      for (const ids of [[queue], [queue, undefined]]) {
        const proxy = await startProxy(t, shared.node.url, spoilFirstChange((exchange) => exchange.dropReply()));
        const client = patientClient(proxy.url);
        const [refused, stored] = ids.map((id) => client.enqueue("b", 1, { queue, id }));
        const { mayHaveActed, inDoubt } = await rejection(refused, Conflict, ID_TAKEN);
        assert.deepEqual([mayHaveActed, inDoubt, proxy.requests.length], [false, [], 2]);
        if (stored) assert.equal((await stored).duplicate, false);
      }
    });

    it("keeps the conflicts of an enqueueAll whose later request fails", async (t) => {
      const queue = await queueWithOwner(shared.client);
      const proxy = await startProxy(t, shared.node.url, (it) => (proxy.requests.length === 1 ? it.pass() : it.dropReply()));
      const call = patientClient(proxy.url, { retryFor: 0 }).enqueueAll(largeJobs(queue, [3]));
      const { stored, conflicts, inDoubt } = await rejection(call, Unreachable, /first 16 jobs were stored, except the 1 /);
      assert.deepEqual([stored.length, conflicts[0].index, inDoubt[0].payload[0]], [15, 3, 16]);
    });

    it("does not run a job in doubt again after retention has deleted it", async (t) => {
      const proxy = await startProxy(t, shared.node.url, (exchange) => exchange.dropReply());
      const { inDoubt } = await rejection(patientClient(proxy.url, { retryFor: 0 }).enqueue("probe"), Unreachable);
      await shared.client.enqueueAll(range(3).map(() => ({ task: "probe", delay: 200 })));
      await until("it is deleted", () => shared.client.job(inDoubt[0].id).then(() => false, (it) => it instanceof NotFound));
      const [again] = await shared.client.enqueueAll(inDoubt);
      assert.equal(again.duplicate, true);
      await rejection(again.result(), NotFound);
    });
  });
}

describe("an error without receipts", () => {
  for (const [status, code, Class, doubts] of [[500, "internal", ThalloError, 1], [409, "conflict", Conflict, 0]]) {
    it(`fails every call of its request with no resend, if its code is ${code}`, async (t) => {
      const text = JSON.stringify({ error: { code, message: "why" } });
      const server = await startProxy(t, undefined, (exchange) => exchange.answer(status, text));
      const client = patientClient(server.url);
      const errors = await Promise.all(range(2).map((n) => rejection(client.enqueue("a.b", n), Class, /^why$/)));
      assert.deepEqual(errors.map((error) => [error.code, error.inDoubt.length]), [[code, doubts], [code, doubts]]);
      assert.equal(server.requests.length, 1);
    });
  }
});
