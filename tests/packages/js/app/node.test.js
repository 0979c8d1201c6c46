// A real node sends jobs to Express, on each kind of store.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { after, before, describe, it } from "node:test";
import { fileURLToPath } from "node:url";

import { Webhook } from "standardwebhooks";

import { freePort, startNode, STORES, until } from "../support/index.js";
import { OTHER_SECRET, SECRET, startApplication } from "./support.js";

const SHOP = fileURLToPath(new URL("shop.js", import.meta.url));

const appConfig = (plugin, port, { secret = SECRET, path = "/thallo" } = {}) =>
  `[plugin.${plugin}]\napp = { url = "http://127.0.0.1:${port}${path}", secret = "${secret}" }\n`;

for (const store of STORES) {
  describe(`on ${store}`, () => {
    let node, app, port;
    before(async () => {
      port = await freePort();
      const config = [
        appConfig("billing", port),
        'enqueue = ["mail.send"]\n',
        appConfig("mail", port),
        appConfig("stranger", port, { secret: OTHER_SECRET }),
        appConfig("small", port, { path: "/small" }),
        appConfig("parsed", port, { path: "/parsed" }),
      ].join("");
      [node, app] = await Promise.all([startNode({ store, config }), startApplication(SHOP, port)]);
    });
    after(() => Promise.all([node?.stop(), app?.stop()]));

    const run = (task, payload, fields) => node.api("POST", "/v1/jobs?wait=60s", { task, payload, ...fields });
    const enqueue = async (task, payload, fields) =>
      (await node.api("POST", "/v1/jobs", { task, payload, ...fields })).id;
    const inState = (id, state) =>
      until(`the job is ${state}`, async () => {
        const job = await node.api("GET", `/v1/jobs/${id}`);
        assert.ok(job.state === state || !job.finished_at, JSON.stringify(job));
        return job.state === state && job;
      });

    it("gives a handler its job, and keeps its result and its log", async () => {
      const { id, task, result, log } = await run("billing", ["é"], { group: "g", headers: { a: "b" } });
      const job = { id, task, queue: "default", attempt: 1, maxAttempts: 25, group: "g", headers: { a: "b" } };
      assert.deepEqual(result, { payload: ["é"], job });
      assert.deepEqual([log[0].level, log[0].message], ["warn", 'got ["é"]']);
    });

    it("keeps bytes and large integers exact", async () => {
      const bytes = Buffer.from(Array.from({ length: 100_000 }, (_, index) => index % 256));
      const job = await run("billing.reverse", undefined, { payload_base64: bytes.toString("base64") });
      assert.equal(job.result_base64, Buffer.from(bytes.toReversed()).toString("base64"));
      assert.equal(node.command("enqueue", "billing.increment", `${2n ** 64n}`, "--wait"), `${2n ** 64n + 1n}\n`);
    });

    it("ends a job at once for Fatal", async () => {
      const { state, attempt, error } = await run("billing.refuse");
      assert.deepEqual([state, attempt, error], ["dead", 1, "the card is stolen"]);
    });

    it("spends an attempt for Retry, and waits as long as it says", async () => {
      const { state, attempt } = await run("billing.retry", 0);
      assert.deepEqual([state, attempt], ["succeeded", 2]);
      const waiting = await inState(await enqueue("billing.retry", 86_400_000), "retrying");
      assert.ok(Date.parse(waiting.run_at) - Date.parse(waiting.enqueued_at) >= 86_400_000);
    });

    it("spends no attempt for Snooze", async () => {
      assert.equal((await run("billing.snooze", null, { max_attempts: 1 })).result, 1);
    });

    it("tells a handler its tenant, which its follow-ups get beside their own fields", async () => {
      assert.equal((await run("billing", null, { tenant: "acme" })).result.job.tenant, "acme");
      const { result: id } = await run("billing.remind", null, { tenant: "acme" });
      const { tenant, cost, debounce, debounce_max, expires_in } = await inState(id, "scheduled");
      assert.deepEqual([tenant, cost, debounce, debounce_max, expires_in], ["acme", 2, "10m", "20m", "30m"]);
    });

    it("holds the tenant for Throttle, and spends no attempt", async () => {
      const job = await inState(await enqueue("billing.throttle", null, { tenant: "slow" }), "scheduled");
      const [{ throttled_until }] = (await node.api("GET", "/v1/tenants?tenant=slow")).tenants;
      assert.equal(job.attempt, 0);
      assert.ok(Date.parse(throttled_until) - Date.parse(job.enqueued_at) >= 600_000);
    });

    it("shows a crash on the job and in the application's log", async () => {
      assert.match((await run("billing.crash", null, { max_attempts: 1 })).error, /^TypeError: .*\n {4}at .*shop\.js/);
      await app.logged(/the task billing\.crash failed in job \w+: TypeError/);
    });

    it("runs follow-ups under their ids, and then counts them", async () => {
      const parent = await run("billing.fanOut", [".main", ".refuse", "mail.send"]);
      assert.deepEqual(parent.follow_ups.first, parent.result);
      const counts = (await inState(parent.follow_ups.then, "succeeded")).result;
      assert.deepEqual(counts, { succeeded: 2, dead: 1, cancelled: 0, duplicates: 0 });
      const told = (await inState(parent.result[0], "succeeded")).result;
      assert.deepEqual([told.payload, told.parent, told.job.maxAttempts], [{ a: 1, b: 2 }, parent.id, 7]);
    });

    it("needs the grant for another plugin's follow-up", async () => {
      const job = await run("billing.fanOut", [".main", "mail.purge"], { max_attempts: 1 });
      assert.deepEqual([job.state, job.follow_ups], ["dead", null]);
      assert.match(job.error, /mail\.purge.*enqueue/);
    });

    it("keeps a group's order through retries", async () => {
      const numbers = [...Array(10).keys()];
      let last;
      for (const number of numbers) last = await enqueue("billing.append", number, { group: "order" });
      assert.deepEqual((await inState(last, "succeeded")).result, numbers);
    });

    it("names the cause of a refusal on the job", async () => {
      const error = async (task, payload) => (await run(task, payload, { max_attempts: 1 })).error;
      assert.match(await error("stranger.task"), /401.*the signature does not match/);
      assert.match(await error("parsed.task"), /500.*a body parser has already consumed/);
      assert.match(await error("small.task", "x".repeat(4_000_000)), /413.*`maxBody` of 1000 bytes/);
    });

    it("lets a running job survive a stop only if the server finishes its requests", async () => {
      for (const [signal, state] of Object.entries({ SIGTERM: "succeeded", SIGKILL: "dead" })) {
        const id = await enqueue("billing.outlast", null, { max_attempts: 1 });
        await app.logged(/waiting for SIGTERM/);
        await app.stop(signal);
        app = await startApplication(SHOP, port);
        assert.equal((await inState(id, state)).attempt, 1);
      }
    });

    it("spends no attempt on a deployment, which brings the task that a job is parked for", async () => {
      const parked = await enqueue("billing.new", null, { max_attempts: 1 });
      await inState(parked, "parked");
      await app.stop();
      const waiting = await enqueue("mail.send", null, { max_attempts: 1 });
      await inState(waiting, "scheduled");
      app = await startApplication(SHOP, port, { NEW_TASK: "billing.new" });
      for (const [id, result] of Object.entries({ [waiting]: "sent", [parked]: "deployed" })) {
        const job = await inState(id, "succeeded");
        assert.deepEqual([job.result, job.attempt], [result, 1]);
      }
    });
  });
}

it("signs so that the reference library verifies it", async (t) => {
  const server = createServer(async (request, response) => {
    const { payload_text } = new Webhook(SECRET).verify(await text(request), request.headers);
    response.end(JSON.stringify({ version: 1, outcome: "succeeded", result_text: payload_text }));
  }).listen(0, "127.0.0.1");
  t.after(() => server.close());
  await once(server, "listening");
  const node = await startNode({ config: appConfig("billing", server.address().port) });
  t.after(() => node.stop());
  assert.equal((await node.api("POST", "/v1/jobs?wait=60s", { task: "billing", payload: "é" })).result, "é");
});
