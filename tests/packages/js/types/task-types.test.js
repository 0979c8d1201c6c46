// Builds plugins, and runs tsc on callers that use the types which the build wrote.

import assert from "node:assert/strict";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { before, describe, it } from "node:test";

import { buildPlugin, newProject, typeErrors, writeFiles } from "../support/index.js";

const SHOP = `
import { batch, type Context, Fatal, type Item, raw, Throttle } from "thallo";

export interface Order { id: number; lines: { sku: string; count?: number }[] }

export async function charge(ctx: Context, order: Order) {
  return { paidAt: new Date(), cents: order.lines.length, note: order.id > 1 ? "late" : undefined };
}
export function ping() {}
export function remind(ctx: Context, reminder: { at: Date }) {}
export const measure = raw((ctx: Context, bytes: Uint8Array) => bytes.length);
export default (ctx: Context, name: string | null) => [name ?? "nobody"];
export const ship = batch(async (ctx, items: Item<Order>[]) =>
  items.map(async ({ payload, enqueue }) => {
    if (payload.id === 0) return new Throttle(5);
    return { at: new Date(), child: enqueue(".ping", null, { tenant: "acme", expiresIn: 5 }) };
  }),
);
export const greet = batch((ctx, items: Item<string>[]) =>
  items.map(({ payload }) => (payload ? { name: payload, message: "hi", to: 1 } : new Fatal("nobody"))),
);
export const note = batch((ctx, items: Item<string>[]) => {});
export const weigh = raw(batch((ctx, items: Item<Uint8Array>[]) => items.map(({ payload }) => payload.length)));
export class Receipt {}
export const LIMIT = 3;
`;

/** Its handlers call each other, with the types that depend on those same handlers. */
const FLOWS = `
import type { Context } from "thallo";
import type { FlowsTasks } from "./flows.tasks.js";

export const double = (ctx: Context<FlowsTasks>, n: number) => n * 2;
export const quadruple = (ctx: Context<FlowsTasks>, n: number) => ctx.call("b", "flows.double", ctx.call("a", "flows.double", n));
export const doubleAll = (ctx: Context<FlowsTasks>, all: number[]) =>
  Array.from(ctx.callAll("all", all.map((payload) => ({ task: "flows.double", payload }))), ({ result }) => result ?? 0);
`;

const IMAGE_TOOLS = `
import { batch } from "thallo";
/** @param {import("thallo").Context} ctx @param {{ width: number }} size */
export const resize = (ctx, size) => size.width / 2;
export const untypedBatch = batch((ctx, items) => items.map(({ payload }) => payload));
export const untyped = (ctx, anything) => anything;
`;

const CALLER = `
import type { Client as PgClient } from "pg";
import type { Connection, Pool } from "mysql2/promise";
import { batch, raw, type ChildEnd, type Context, type Item } from "thallo";
import { Receiver } from "thallo/app";
import { Client, type JobHandle } from "thallo/client";
import { FakeClient, TestJob, TestNode } from "thallo/testing";
import type { FlowsTasks } from "./flows/flows.tasks.js";
import { quadruple } from "./flows/plugin.js";
import type { ImageToolsTasks } from "./image-tools/image-tools.tasks.js";
import type { ShopTasks } from "./shop/shop.tasks.js";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function resultOf<Expected>(): <Actual>(job: JobHandle<Actual, any>, same: Same<Actual, Expected>) => void;
declare function typeOf<Expected>(): <Actual>(value: Actual, same: Same<Actual, Expected>) => void;
declare const ctx: Context<Tasks>, untyped: Context;
declare const pg: PgClient, mysql: Connection, pool: Pool;
type Tasks = ShopTasks & FlowsTasks & ImageToolsTasks & { "report.render": { payload: { month: string }; result: string } };
const client = new Client<Tasks>();
const fake = new FakeClient<Tasks>();
const order = { id: 1, lines: [{ sku: "a" }] };
`;

const RIGHT = `
resultOf<{ paidAt: string; cents: number; note?: string }>()(await client.enqueue("shop.charge", order), true);
resultOf<null>()(await client.enqueue("shop.ping"), true);
resultOf<number>()(await client.enqueue("shop.measure", Buffer.from("a")), true);
resultOf<string[]>()(await client.enqueue("shop"), true);
resultOf<string[]>()(await client.enqueue("shop.main", "Ada", { delay: 5, signal: AbortSignal.timeout(5) }), true);
resultOf<number>()(await client.enqueue("image-tools.resize", { width: 2 }), true);
resultOf<unknown>()(await client.enqueue("image-tools.untyped", [1, "a"]), true);
resultOf<string>()(await client.enqueue("report.render", { month: "May" }), true);
resultOf<{ at: string; child: string }>()(await client.enqueue("shop.ship", order, { tenant: "acme", cost: 2 }), true);
resultOf<{ name: string; message: string; to: number }>()(await client.enqueue("shop.greet", "Ada"), true);
resultOf<null>()(await client.enqueue("shop.note", "a", { unique: "a", debounce: 5, expiresAt: new Date() }), true);
resultOf<number>()(await client.enqueue("shop.weigh", Buffer.from("a")), true);
resultOf<unknown>()(await client.enqueue("image-tools.untypedBatch", [1, "a"]), true);
resultOf<unknown>()(await new Client().enqueue("any.task", 1), true);

const [pinged, resized] = await client.enqueueAll([{ task: "shop.ping" }, { task: "image-tools.resize", payload: { width: 1 } }]);
resultOf<null>()(pinged, true);
resultOf<number>()(resized, true);
const many = await client.enqueueAll([1, 2].map((width) => ({ task: "image-tools.resize", payload: { width } })));
resultOf<number>()(many[0], true);

resultOf<null>()(await client.enqueueIn(pg, "shop.ping"), true);
await client.enqueueIn(mysql, "shop.charge", order, { table: "outbox" });
await client.enqueueIn(async ({ queue, job }) => queue + job, "shop.charge", order);

const until: Date | null | undefined = (await client.job("1")).waitingFor?.until;
const backlog: number = (await client.tenants({ queue: "default" }))[0].backlog;
const warning: string | null = (await client.pauseTenant("default", "acme", { for: 5 })).warning;
const counts = batch((ctx, items: Item<string>[]) => items.map(({ payload }) => payload.length));
await new TestNode().task("a.counts", counts).batchSize("a.counts", 2).runBatch([new TestJob("a", { tenant: "t" })], counts);
await new TestJob("a").run(counts);

resultOf<number>()(await client.enqueue("flows.quadruple", 1), true);
resultOf<number[]>()(await client.enqueue("flows.doubleAll", [1]), true);
typeOf<number>()(ctx.call("a", "image-tools.resize", { width: 2 }, { priority: 1 }), true);
typeOf<null>()(ctx.call("a", "shop.ping"), true);
typeOf<any>()(ctx.call("a", ".own", 1), true);
typeOf<any>()(untyped.call("a", "any.task"), true);
typeOf<ChildEnd[]>()(untyped.callAll("a", ["a.b", "c.d"].map((task) => ({ task }))), true);
const ends = ctx.callAll("a", [{ task: "shop.ping" }, { task: "image-tools.resize", payload: { width: 1 }, delay: 5 }]);
typeOf<[ChildEnd<null>, ChildEnd<number>]>()(ends, true);
if (!ends[1].error) typeOf<number>()(ends[1].result, true);
typeOf<{ by: string } | undefined>()(ctx.signal<{ by: string }>("approval", 5), true);
for (const end of ctx.results<number>()) if (end.state === "succeeded") typeOf<number>()(end.result, true);
typeOf<number>()(await ctx.sql("main").once("pay", (transaction) => transaction.execute("")), true);
ctx.then(".gather", null, { results: true });
await new TestNode().task("flows.quadruple", quadruple).run(new TestJob(1), quadruple);

const isDuplicate: boolean = (await pinged.signal("go", { by: "Ada" }, { key: "k" })).duplicate;
const descendants: number = (await client.cancel("1", { children: true })).descendants;
await client.setSchedule("daily", { cron: "@daily", overlap: "queue", job: { task: "shop.charge", payload: order, delay: 5 } });
for await (const { nextRun } of client.schedules({ prefix: "d" })) typeOf<Date | null>()(nextRun, true);

const asReal: Client<Tasks> = fake;
fake.succeed("image-tools.resize", 1);
const id: number = fake.enqueuedFor("shop.charge")[0].payload.id;
`;

/** Each mistake, with what the compiler says of it. */
const WRONG = [
  [`client.enqueue("shop.chrage", order)`, /"shop.chrage"/],
  [`client.enqueue("shop.Receipt")`, /"shop.Receipt"|Expected 2/],
  [`client.enqueue("shop.LIMIT", 1)`, /"shop.LIMIT"/],
  [`client.enqueue("shop.charge")`, /Expected 2-3 arguments/],
  [`client.enqueue("shop.charge", { id: "1", lines: [] })`, /'string' is not assignable to type 'number'/],
  [`client.enqueue("shop.charge", { id: 1 })`, /'lines' is missing/],
  [`client.enqueue("shop.charge", { id: 1, lines: [], coupon: 1 })`, /'coupon' does not exist/],
  [`client.enqueue("shop.ping", order)`, /not assignable to parameter of type 'undefined'/],
  [`client.enqueue("shop.measure", "text")`, /Uint8Array/],
  [`client.enqueue("shop.remind", { at: new Date() })`, /the handler gets a string here/],
  [`client.enqueue("shop.charge", order, { delay: "5s" })`, /'string' is not assignable to type 'number'/],
  [`client.enqueue("image-tools.resize", { width: "2" })`, /'string' is not assignable to type 'number'/],
  [`client.enqueue("shop.ship", [order])`, /missing the following properties.*id, lines/],
  [`client.enqueue("shop.weigh", "text")`, /Uint8Array/],
  [`client.limitTenant("default", "acme", { rate: 100 })`, /'number' is not assignable to type 'string'/],
  [`batch((ctx, items) => items.length)`, /'number' is not assignable/],
  [`raw(batch((ctx, items: Item<string>[]) => {}))`, /Uint8Array/],
  [`new Receiver({ secret: "s" }).task("a.b", batch(() => {}))`, /BatchHandler/],
  [`(ctx: Context) => ctx.then(".a", 1, { debounce: 5 })`, /'debounce' does not exist/],
  [`ctx.call("a", "shop.chrage", order)`, /"shop.chrage"/],
  [`ctx.call("a", "shop.charge")`, /Expected 3-4 arguments/],
  [`ctx.call("a", "image-tools.resize", { width: "2" })`, /'string' is not assignable to type 'number'/],
  [`ctx.call("a", "shop.charge", order, { unique: "k" })`, /'unique' does not exist/],
  [`ctx.callAll("a", [{ task: "shop.chrage", payload: order }])`, /"shop.chrage"/],
  [`ctx.callAll("a", [{ task: "shop.ping" }, { task: "image-tools.resize", payload: order }])`, /width/],
  [`ctx.callAll("a", [1].map((payload) => ({ task: "shop.charge", payload })))`, /'number' is not assignable/],
  [`ctx.callAll("a", [{ task: "flows.double", payload: 1 }])[0].result.toFixed()`, /possibly 'undefined'/],
  [`ctx.enqueue(".a", 1, { results: true })`, /'results' does not exist/],
  [`client.setSchedule("a", { cron: "@daily", job: { task: "shop.charge", payload: 1 } })`, /'number' is not assignable/],
  [`client.setSchedule("a", { cron: "@daily", job: { task: "shop.ping", id: "1" } })`, /'id' does not exist/],
  [`client.enqueueAll([{ task: "shop.chrage", payload: order }])`, /"shop.chrage"/],
  [`client.enqueueAll([{ task: "image-tools.resize", payload: order }])`, /width/],
  [`client.enqueueIn(pg, "shop.chrage", order)`, /"shop.chrage"/],
  [`client.enqueueIn(pg, "shop.charge", 1)`, /'number' is not assignable/],
  [`client.enqueueIn(pool, "shop.ping")`, /'Pool' is not assignable/],
  [`client.enqueue("shop.charge", order).then(async (job) => (await job.result()).paidAt.getTime())`, /'getTime'/],
  [`fake.succeed("image-tools.resize", "half")`, /'string' is not assignable to parameter of type 'number'/],
];

describe("the task types that `plugin build` writes", () => {
  const project = newProject({
    "shop/plugin.ts": SHOP,
    "flows/plugin.ts": FLOWS,
    "image-tools/plugin/index.js": IMAGE_TOOLS,
    "right.ts": CALLER + RIGHT,
    "wrong.ts": CALLER + WRONG.map(([code]) => `${code};\n`).join(""),
  });
  before(() => Promise.all(["shop", "flows", "image-tools"].map((name) => buildPlugin(project, name))));

  for (const [module, moduleResolution] of [["nodenext", "nodenext"], ["preserve", "bundler"]]) {
    it(`pass a right caller, and type its results, with the resolution ${moduleResolution}`, async () => {
      assert.deepEqual(await typeErrors(project, ["right.ts"], { allowJs: true, module, moduleResolution }), []);
    });
  }

  it("fail each wrong name and payload, on its own line", async () => {
    const errors = await typeErrors(project, ["wrong.ts"], { allowJs: true });
    const first = CALLER.split("\n").length;
    assert.deepEqual(errors.map(({ file, line }) => [file, line]), WRONG.map((_, at) => ["wrong.ts", first + at]));
    WRONG.forEach(([, said], at) => assert.match(errors[at].message, said));
  });

  it("fail a caller that cannot read the plugin's source, and do not pass every payload", async () => {
    writeFiles(project, { "blind.ts": `${CALLER}client.enqueue("image-tools.resize", { width: "2" });` });
    const [error] = await typeErrors(project, ["blind.ts"]);
    assert.match(error.message, /^blind.ts.*allowJs/s);
  });

  it("follow a changed payload with no build, and a new task with one", async () => {
    const types = join(project, "shop/shop.tasks.d.ts");
    const written = statSync(types).mtimeMs;
    writeFiles(project, { "shop/plugin.ts": SHOP.replace("id: number", "id: number; currency: string") });
    assert.match((await typeErrors(project, ["right.ts"], { allowJs: true }))[0].message, /'currency' is missing/);
    // A watcher of the folder must not see a change that is none.
    await buildPlugin(project, "shop");
    assert.equal(statSync(types).mtimeMs, written);

    writeFiles(project, { "shop/plugin.ts": "export const refund = () => 1;" });
    await buildPlugin(project, "shop");
    assert.deepEqual(readFileSync(types, "utf8").match(/(?<=^ {2}")[^"]+/gm), ["shop.refund"]);
  });
});
