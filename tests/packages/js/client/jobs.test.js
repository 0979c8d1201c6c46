import assert from "node:assert/strict";
import { describe, it } from "node:test";

import { Conflict, JobCancelled, JobDead, NotFound, Refused, ResultTimeout } from "thallo/client";

import { STORES, until } from "../support/index.js";
import { collect, idleQueue, payloadsIn, range, rejection, useNode, WRONG_JOBS } from "./common.js";

const config = `
[schedule.yearly]
cron = "0 0 1 1 *"
job = { task = "probe.main" }
`;

for (const store of STORES) {
  describe(`a client of a node on ${store}`, () => {
    const shared = useNode({ store, config });
    const echo = async (payload) => (await shared.client.enqueue("probe.echo", payload)).result();

    it("gives a job's result, by its handle or by its id", async () => {
      const handle = await shared.client.enqueue("math.add", { a: 2, b: 3 });
      assert.match(handle.id, /^[0-9A-HJKMNP-TV-Z]{26}$/);
      assert.equal(handle.duplicate, false);
      assert.equal(await handle.result({ timeout: 60_000 }), 5);
      assert.equal(await shared.client.result(handle.id, { timeout: 0 }), 5);
    });

    it("gives the usage of a job's attempts", async () => {
      const handle = await shared.client.enqueue("probe.retry_after", 1);
      assert.equal(await handle.result(), 2);
      const { usage } = await shared.client.job(handle.id);
      assert.deepEqual(usage.map(({ attempt }) => attempt), [1, 2]);
      const [shown] = (await shared.node.api("GET", `/v1/jobs/${handle.id}`)).usage;
      const { cpu_micros: cpuMicros, host_wait_micros: hostWaitMicros, peak_memory_bytes: peakMemoryBytes } = shown;
      assert.deepEqual(usage[0], { attempt: 1, cpuMicros, hostWaitMicros, peakMemoryBytes });
    });

    it("keeps integers past 2^53, lone surrogates and a user's own keys exact", async () => {
      const payload = { big: 2n ** 70n, low: -(2n ** 53n) - 1n, text: "\ud83d é😀\0", run_at: "x", a_b: { at: 1 } };
      assert.deepEqual(await echo(payload), payload);
      assert.deepEqual(await echo([7n, new Date(0), "9007199254740993"]), [7, new Date(0).toJSON(), "9007199254740993"]);
    });

    it("keeps bytes exact, also those of a view and those that are text", async () => {
      const all = Uint8Array.from(range(256));
      assert.deepEqual(await echo(all), all);
      assert.deepEqual(await echo(all.subarray(200, 203)), Uint8Array.of(200, 201, 202));
      assert.deepEqual(await echo(Buffer.from("\ufeffa,b\r\n")), new TextEncoder().encode("\ufeffa,b\r\n"));
    });

    it("tells no payload from a payload of null", async () => {
      const [none, nothing] = await shared.client.enqueueAll([{ task: "probe.echo" }, { task: "probe.echo", payload: null }]);
      assert.equal((await shared.node.api("GET", `/v1/jobs/${none.id}`)).payload_text, "");
      assert.equal((await shared.node.api("GET", `/v1/jobs/${nothing.id}`)).payload, null);
      assert.equal(await none.result(), null);
    });

    it("stores every field, and shows it as it was given", async () => {
      const fields = {
        id: "every-field",
        queue: idleQueue(),
        group: "club\n12",
        runAt: new Date(Date.now() + 3_600_000),
        priority: -3,
        unique: "key",
        uniqueFor: 500 * 86_400_000 + 1,
        maxAttempts: 2,
        timeout: 90_500,
        headers: { trace_id: "7", at: "x" },
      };
      await shared.client.enqueue("probe", { n: 1 }, fields);
      const job = await shared.client.job("every-field");
      assert.deepEqual(job, { ...job, ...fields, task: "probe.main", state: "scheduled", payload: { n: 1 }, steps: [] });

      const delayed = await shared.client.enqueue("probe", 1, { delay: 60_000, exclusive: "partition", group: undefined });
      const { runAt, enqueuedAt, exclusive } = await shared.client.job(delayed.id);
      assert.deepEqual([runAt - enqueuedAt, exclusive], [60_000, "partition"]);
      assert.equal(await (await shared.client.enqueue("probe", 1, { runAt: new Date(-5) })).result(), "main");
    });

    it("reports a duplicate with the id of the job that was kept", async () => {
      const fields = { queue: idleQueue(), unique: "once" };
      const [first, second] = await Promise.all([1, 2].map((n) => shared.client.enqueue("probe.echo", n, fields)));
      assert.deepEqual([first.duplicate, second.duplicate, second.id], [false, true, first.id]);
    });

    it("treats an id as text, whatever it holds", async () => {
      for (const id of ["a/b", "a?wait=1s", "100%", "%2F", ".", "..", "../status", " a b ", "a#b+c", "é😀", "a/cancel"]) {
        const handle = await shared.client.enqueue("probe.echo", id, { id, queue: idleQueue() });
        assert.equal((await shared.client.job(id)).payload, id);
        await shared.client.cancel(id);
        await rejection(handle.result(), JobCancelled);
        await shared.client.retry(id);
        await shared.client.delete(id);
        await rejection(shared.client.job(id), NotFound);
      }
      await rejection(shared.client.job(""), Refused, /empty/);
      await rejection(shared.client.cancel(undefined), Refused, /must be a string/);
    });

    it("throws JobDead with the job, and retries it on request", async () => {
      const handle = await shared.client.enqueue("probe.fatal", "no such user");
      const { job } = await rejection(handle.result(), JobDead, /probe.fatal.*no such user/);
      assert.ok(job.failures[0].at instanceof Date);
      await rejection(shared.client.cancel(handle.id), Conflict, /is dead/);
      await shared.client.retry(handle.id);
      await rejection(handle.result(), JobDead);
    });

    it("stops waiting at the timeout or the signal, and leaves the job as it is", async () => {
      const handle = await shared.client.enqueue("probe.echo", 1, { queue: idleQueue() });
      await rejection(handle.result({ timeout: 20 }), ResultTimeout, /after 20 ms/);
      await assert.rejects(handle.result({ signal: AbortSignal.timeout(20) }), { name: "TimeoutError" });
      await rejection(handle.result({ timeout: "5s" }), Refused, /milliseconds/);
      assert.equal((await shared.client.job(handle.id)).state, "ready");
      await rejection(shared.client.result("no-such-job"), NotFound);
    });

    it("lists jobs across pages, and by filters that stay text", async () => {
      const [queue, group] = [idleQueue(), "a&state=dead +%"];
      const jobs = range(450).map((n) => ({ task: "probe.echo", payload: n, queue, group: n === 7 ? group : undefined }));
      await shared.client.enqueueAll(jobs.values());
      assert.equal(new Set(await payloadsIn(shared.client, queue)).size, 450);
      const filter = { queue, group, state: ["ready", "dead"], since: new Date(0), task: "probe" };
      assert.deepEqual((await collect(shared.client.jobs(filter))).map((job) => job.payload), [7]);
      await rejection(collect(shared.client.jobs({ stat: "dead" })), Refused, /stat/);
      await rejection(collect(shared.client.jobs({ state: [] })), Refused, /empty list/);
    });

    it("gives a result in time while more waits are under way than it has connections for", async () => {
      const { client } = shared;
      const queue = idleQueue();
      const held = await client.enqueueAll(range(300).map(() => ({ task: "a.b", queue })));
      const quick = await client.enqueue("probe.echo", "done");
      await quick.result();
      const controller = new AbortController();
      const waits = Promise.allSettled(held.map((handle) => handle.result({ signal: controller.signal })));
      assert.equal(await quick.result({ timeout: 3000 }), "done");
      controller.abort();
      await waits;
    });

    it("lists schedules", async () => {
      const schedule = await until("the schedule is listed", async () => (await collect(shared.client.schedules()))[0]);
      assert.deepEqual([schedule.name, schedule.task, schedule.nextRun.getUTCMonth()], ["yearly", "probe.main", 0]);
    });

    it("follows events from the moment that it is asked to", async () => {
      const events = await shared.client.events({ id: "followed", event: ["succeeded", "dead"] });
      await shared.client.enqueue("probe.fatal", "é", { id: "followed" });
      const { value } = await events.next();
      await events.return();
      assert.deepEqual([value.kind, value.event, value.id], ["job", "dead", "followed"]);
      assert.ok(value.at instanceof Date);
    });

    it("refuses a wrong job, and with it all of an enqueueAll", async () => {
      const queue = idleQueue();
      for (const [task, payload, fields, why] of WRONG_JOBS) {
        await rejection(shared.client.enqueue(task, payload, fields), Refused, why);
        const jobs = [{ task: "a.b", queue }, { task, payload, ...fields }];
        await rejection(shared.client.enqueueAll(jobs), Refused, /^the job at index 1: .*nothing was stored$/);
      }
      assert.deepEqual(await payloadsIn(shared.client, queue), []);
      assert.deepEqual(await shared.client.enqueueAll([]), []);
    });
  });
}
