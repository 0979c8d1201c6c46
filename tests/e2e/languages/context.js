// A task for each part of the context. context.py has the same, and context.rs runs both.

import { Fatal, HostError, raw, Retry } from "thallo";

export const echo = raw((ctx, payload) => payload);

export function info(ctx) {
  console.warn("at level", "warn");
  console.log("with no line break");
  ctx.progress(1, 2);
  const { maxAttempts: max_attempts, ...job } = ctx.job;
  return { ...job, max_attempts, year: ctx.now().getUTCFullYear(), parent: ctx.parent, awaited: ctx.awaited };
}

function explode() {
  throw new RangeError("boom");
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export async function end(ctx, how) {
  if (how === "fatal") throw new Fatal("as asked");
  if (how === "retry") throw new Retry("as asked", { after: 86_400_000 });
  if (how === "crash") explode();
  if (how === "write in a step") await ctx.step("s", () => pause(1).then(() => ctx.state.set("key", 1)));
  if (how === "enqueue in a step") await ctx.step("s", () => ctx.enqueue(".echo"));
  if (how === "step twice") await Promise.all([ctx.step("s", () => 1), ctx.step("s", () => 2)]);
  if (how === "number for a key") ctx.state.get(7);
  if (how === "delayed then") ctx.then(".echo", null, { delay: 1000 });
  if (how === "unknown option") ctx.enqueue(".echo", null, { qeue: "a" });
  if (how === "late statement") (await ctx.sql("main").transaction((tx) => tx)).query("SELECT 1");
  if (how === "denied") ctx.env("UNSET");
  const cycle = {};
  return Object.assign(cycle, { cycle });
}

export function denials(ctx, url) {
  const calls = [
    () => ctx.env("UNSET"),
    () => ctx.http.get(url),
    () => ctx.sql("other").query("SELECT 1"),
    () => ctx.redis("other").command("PING"),
    () => ctx.enqueue("other.task"),
  ];
  return calls.map((call) => {
    try {
      return call();
    } catch (error) {
      return error instanceof HostError && error.name;
    }
  });
}

export async function reach(ctx, url) {
  const response = ctx.http.post(url, { json: { é: 1 }, headers: { "X-Key": ctx.env("KEY") }, timeout: 100_000 });

  const db = ctx.sql("main");
  db.execute("CREATE TABLE t (n INTEGER, r REAL, t TEXT, b BLOB, z TEXT)");
  const values = [2n ** 53n + 1n, 1.5, "é'", new Uint8Array([0, 255]), null];
  const changed = await db.transaction((tx) => tx.execute("INSERT INTO t VALUES (?, ?, ?, ?, ?)", values));
  await db.transaction((tx) => explode(tx.execute("DELETE FROM t"))).catch(() => {});
  db.execute("UPDATE t SET r = r + ?", [1]);
  const [row] = db.query("SELECT * FROM t");

  const cache = ctx.redis("cache");
  cache.command("SET", "k", 7);
  return {
    http: [response.status, response.headers["x-key"], response.json()],
    sql: [changed, { ...row, n: String(row.n), b: row.b instanceof Uint8Array && [...row.b] }],
    redis: [...cache.command("MGET", "k", "missing"), cache.command("INCR", "k")],
  };
}

export async function flow(ctx) {
  const runs = await ctx.step("count", () => ctx.redis("cache").command("INCR", "runs"));
  ctx.state.set("writes", (ctx.state.get("writes") ?? 0) + 1);
  ctx.state.set("gone", 1);
  ctx.state.delete("gone");
  if (ctx.job.attempt === 1) throw new Retry("once", { after: 0 });
  ctx.wait("pause", 500);
  ctx.enqueue(".info", undefined, { group: "g", headers: { k: "v" }, delay: 1, maxAttempts: 3, timeout: 100_000 });
  ctx.enqueue(".end", "fatal", { runAt: ctx.now() });
  for (let i = 0; i < 2; i++) ctx.enqueue(".echo", new Uint8Array([255]), { unique: "u", uniqueFor: 3_600_000 });
  return { runs, last: ctx.then(".done") };
}

export function done(ctx) {
  return { ends: ctx.awaited, parent: ctx.parent, state: [ctx.state.get("writes"), ctx.state.get("gone")] };
}

export const dice = () => [Math.random()];

export const same = (ctx, value) => value;

export async function carry(ctx, value) {
  if (value.map((part) => typeof part).join() !== "bigint,bigint,number,number,number,string") throw new Fatal("types");
  ctx.state.set("large", await ctx.step("large", () => 2 ** 60));
  if (ctx.state.get("large") !== 2 ** 60) throw new Fatal("a number came back as another");
  ctx.state.set("carried", await ctx.step("s", () => value));
  return ctx.enqueue(".same", ctx.state.get("carried"));
}

let earlier;

/** The first call leaves a timer and its context behind. The second tells what came of them. */
export async function litter(ctx) {
  if (!earlier) {
    earlier = { ctx, fired: false };
    setTimeout(() => (earlier.fired = true), 50);
    return null;
  }
  await pause(100);
  return [earlier.fired, await earlier.ctx.step("s", () => 1).catch((error) => error.name)];
}
