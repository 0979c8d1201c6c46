// Builds plugins with batch handlers and throttles, and runs them on a real node.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, before, describe, it } from "node:test";

import { patientClient, TOKEN } from "../client/common.js";
import { buildPlugin, newProject, startNode, until } from "../support/index.js";

const HOUR = 3_600_000;

/** Its top-level code runs to its end during the build. */
const SEARCH = `
import { batch, Fatal, raw, Retry, Snooze, Throttle } from "thallo";

const ERRORS = {
  fatal: () => new Fatal("never"),
  retry: () => new Retry("later", { after: ${HOUR} }),
  snooze: () => new Snooze(${HOUR}),
  throttle: () => new Throttle(${HOUR}),
  bug: () => new TypeError("a bug"),
};

export const returns = batch((ctx, items) => items.map(({ payload }) => ERRORS[payload]?.() ?? items.length));

export const rejects = batch(async (ctx, items) =>
  items.map(async ({ job, payload, enqueue }, index) => {
    const child = enqueue(".whose", null, { id: job.id + "-child" });
    // The others reject at once, while the first has yet to settle.
    if (index === 0) await new Promise((resolve) => setTimeout(resolve, 5));
    if (ERRORS[payload]) throw ERRORS[payload]();
    return { child, tenant: job.tenant, size: items.length };
  }),
);

export const quiet = batch(() => {});
export const forgets = batch(() => []);
export const lengths = raw(batch((ctx, items) => items.map(({ payload }) => payload.length)));
export const splits = batch((ctx, items) => {
  if (items.some(({ payload }) => payload === "bad")) throw new Fatal("the whole batch fails");
  return items.map(() => items.length);
});

let calls = 0;
export const cutsOff = batch((ctx, items) => {
  const slow = () => new Promise((resolve) => setTimeout(resolve, ${HOUR}));
  calls++;
  return items.map(({ payload }) => (payload ? Promise.all([slow(), Promise.reject(new Fatal("cut"))]) : calls));
});

export const whose = (ctx) => ctx.job.tenant ?? "nobody";
export const fails = (ctx, kind) => Promise.reject(ERRORS[kind]());
export const plans = (ctx, expiresAt) => [
  ctx.enqueue(".whose", null, { tenant: "other", cost: 3, unique: "plan", debounce: ${HOUR}, debounceMax: ${2 * HOUR} }),
  ctx.enqueue(".whose", null, { delay: ${HOUR}, expiresIn: ${2 * HOUR} }),
  ctx.enqueue(".whose", null, { delay: ${HOUR}, expiresAt: new Date(expiresAt) }),
];
`;

const STOPS = `if (!process.env.KEY) throw new Error("KEY is not set");`;

/** Its top-level code stops during the build, so only `early` has a value there. */
const LATE = {
  "late/plugin.ts": `
    import { batch, batch as inBatches, type Item, raw } from "thallo";
    import * as thallo from "thallo";
    import { sizes } from "./early.js";
    import "./lazy.cjs";

    export { early } from "./early.js";
    export * from "./stops.js";

    await null;
    const logged = (handler: any) => (...args: unknown[]) => handler(...args);
    const same = <T>(value: T) => value;
    const database = { batch: (value: unknown) => value };
    const local = inBatches(sizes);

    export const direct = batch<string, number[]>((ctx, items: Item<string>[]) => sizes(ctx, items)) satisfies object;
    export const qualified = thallo.batch(sizes), single = async (ctx: unknown, payload: unknown) => payload;
    export const bytes = raw(
      /** A comment. */
      batch(logged(sizes)),
    );
    export { local as renamed };
    export default batch(sizes);
    export const wrapped = logged((ctx: unknown, payload: unknown) => database.batch(payload));
    export const wrappedBatch = logged(direct);
    export const hidden = same(direct);`,
  "late/early.js": `
    import { batch } from "thallo";
    export const sizes = (ctx, items) => items.map(() => items.length);
    export const early = batch(sizes);`,
  "late/stops.js": `
    import { batch } from "./sdk.js";
    import { sizes } from "./early.js";
    ${STOPS}
    export const reexported = batch(sizes);`,
  "late/lazy.cjs": `exports.sdk = require("thallo");`,
  "late/sdk.js": `export * from "thallo";`,
};

describe("a plugin on a node", () => {
  const project = newProject({ "search/plugin.js": SEARCH, ...LATE });
  let node, client;
  before(async () => {
    const [search, late] = await Promise.all(["search", "late"].map((name) => buildPlugin(project, name)));
    node = await startNode({ token: TOKEN, plugins: { search, late }, config: `[plugin.late]\nenv = { KEY = "k" }` });
    client = patientClient(node.url);
  });
  after(() => node?.stop());

  /** Gives each job once its first run is settled. They have a tenant of their own, and become ready together. */
  async function runTogether(task, payloads, fields) {
    const tenant = randomUUID();
    await client.pauseTenant("default", tenant);
    const handles = await client.enqueueAll(payloads.map((payload) => ({ task, payload, tenant, ...fields })));
    await client.resumeTenant("default", tenant);
    const settled = async (id) => {
      const job = await client.job(id);
      return !["ready", "running"].includes(job.state) && job;
    };
    return Promise.all(handles.map(({ id }) => until(`job ${id} has run`, () => settled(id))));
  }
  const throttledUntil = async ({ tenant }) => (await client.tenants({ tenant }))[0].throttledUntil;
  const results = async (...args) => (await runTogether(...args)).map((job) => job.result);

  for (const task of ["returns", "rejects"]) {
    it(`gives each job of a batch the outcome that the handler ${task} for it`, async () => {
      const jobs = await runTogether(`search.${task}`, ["ok", "fatal", "retry", "snooze", "bug"], { maxAttempts: 2 });
      const [ok, fatal, retry, snooze, bug] = jobs;
      assert.equal(ok.result.size ?? ok.result, 5);
      assert.deepEqual([fatal.state, fatal.error], ["dead", "never"]);
      assert.deepEqual([retry.state, retry.attempt, retry.error], ["retrying", 1, "later"]);
      assert.deepEqual([snooze.state, snooze.attempt], ["scheduled", 0]);
      for (const { runAt, enqueuedAt } of [retry, snooze]) assert.ok(runAt - enqueuedAt >= HOUR);
      assert.match(bug.failures[0].error, /^TypeError: a bug\n {4}at .*plugin\.js/);
      assert.equal(await throttledUntil(snooze), null);
    });
  }

  it("stores an item's follow-ups only if that item succeeds, with its tenant", async () => {
    const [dead, ok] = await runTogether("search.rejects", ["fatal", "ok"]);
    assert.deepEqual(ok.result, { child: `${ok.id}-child`, tenant: ok.tenant, size: 2 });
    assert.equal(await client.result(ok.result.child), ok.tenant);
    assert.equal((await client.job(ok.result.child)).parent, ok.id);
    await assert.rejects(client.job(`${dead.id}-child`), { name: "NotFound" });
  });

  it("hides a payload that does not decode from the handler, unless that takes bytes", async () => {
    const payloads = [Buffer.from("{"), "ok", Buffer.from([255, 0, 1]), "ok"];
    const jobs = await runTogether("search.returns", payloads);
    assert.deepEqual(jobs.map((job) => job.result ?? job.state), ["dead", 2, "dead", 2]);
    assert.match(jobs[0].error, /^the payload does not decode/);
    assert.deepEqual(await results("search.lengths", payloads), [1, 4, 3, 4]);
  });

  it("takes no outcomes for success, and too few for a fault", async () => {
    assert.deepEqual(await results("search.quiet", [1, 2]), [null, null]);
    const [{ state, error }] = await runTogether("search.forgets", [1, 2]);
    assert.deepEqual([state, error], ["dead", "a batch handler gives one outcome for each item, and this one gave 0 for 1"]);
  });

  it("has a batch that throws split, with no attempt spent", async () => {
    const jobs = await runTogether("search.splits", [1, 2, "bad", 4]);
    assert.deepEqual(jobs.map((job) => [job.result ?? job.error, job.attempt]), [[2, 1], [2, 1], ["the whole batch fails", 1], [1, 1]]);
  });

  it("drops an instance in which a failed item has left a timer", async () => {
    assert.equal((await runTogether("search.cutsOff", [true]))[0].error, "cut");
    assert.deepEqual(await results("search.cutsOff", [false]), [1]);
  });

  for (const task of ["fails", "returns"]) {
    it(`holds a tenant for the Throttle of search.${task}, and no other tenant`, async () => {
      const [job] = await runTogether(`search.${task}`, ["throttle"]);
      assert.deepEqual([job.state, job.attempt], ["scheduled", 0]);
      assert.ok((await throttledUntil(job)) - job.enqueuedAt >= HOUR);
      const held = await client.enqueue("search.whose", null, { tenant: job.tenant });
      assert.equal(await (await client.enqueue("search.whose")).result(), "nobody");
      assert.equal((await client.job(held.id)).waitingFor.reason, "throttle");
      const [snoozed] = await runTogether("search.fails", ["snooze"]);
      assert.equal(await throttledUntil(snoozed), null);
    });
  }

  it("gives follow-ups a tenant, a cost, a debounce and an expiry", async () => {
    const expiresAt = new Date(Date.now() + 3 * HOUR);
    const [parent] = await runTogether("search.plans", [expiresAt]);
    const [first, second, third] = await Promise.all(parent.result.map((id) => client.job(id)));
    assert.deepEqual([first.tenant, first.cost, first.debounce, first.debounceMax], ["other", 3, HOUR, 2 * HOUR]);
    assert.deepEqual([second.tenant, second.expiresIn, third.expiresAt], [parent.tenant, 2 * HOUR, expiresAt]);
  });

  describe("whose top-level code stops during the build", () => {
    for (const task of ["early", "direct", "qualified", "bytes", "renamed", "reexported", "main"]) {
      it(`gets batches for its export ${task}`, async () => {
        assert.deepEqual(await results(`late.${task}`, [1, 2, 3]), [3, 3, 3]);
      });
    }

    it("gets one job at a time for its other exports", async () => {
      for (const task of ["single", "wrapped"]) assert.deepEqual(await results(`late.${task}`, [1, 2]), [1, 2]);
    });

    it("fails a job clearly if the build could not see its batch handler", async () => {
      const errorOf = async (task) => (await runTogether(task, [1], { maxAttempts: 1 }))[0].error;
      assert.match(await errorOf("late.hidden"), /"hidden" is a batch handler, but was not one during the build/);
      assert.match(await errorOf("late.wrappedBatch"), /cannot be called or wrapped/);
    });
  });
});

describe("the build of a plugin whose batch handler comes from a function", () => {
  const FACTORY = `import { batch } from "thallo";\nconst indexer = () => batch(() => {});\n`;
  const EXPORTS = `export const index = indexer();\nexport const ping = () => {};\n`;

  it("stops, and names the export, if top-level code does not reach it", async () => {
    const project = newProject({ "made/plugin.js": `${FACTORY}${STOPS}\n${EXPORTS}` });
    await assert.rejects(buildPlugin(project, "made"), { stderr: /cannot tell whether `index` is a batch handler/ });
  });

  it("succeeds if the export comes before the code that stops", async () => {
    const project = newProject({ "made/plugin.js": `${FACTORY}${EXPORTS}${STOPS}\nexport const later = async () => {};` });
    assert.match(await buildPlugin(project, "made"), /made\.wasm$/);
  });
});
