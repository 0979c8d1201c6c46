// Runs the cases on standard input on JavaScript's fake host, and prints their jobs.

import { json } from "node:stream/consumers";

import { batch, Failed, Fatal, HostError, Retry, Throttle } from "thallo";
import { TestJob, TestNode } from "thallo/testing";

const given = await json(process.stdin);

/** The value, or the name of the kind of error. */
async function shown(work) {
  try {
    return await work();
  } catch (error) {
    if (error instanceof HostError) return error.name;
    throw error;
  }
}

/** How a child or a follow-up has ended. */
const shownEnd = ({ state, result = null, error }) => ({ state, result, error: state === "dead" ? error.message : null });

const calls = {
  job(ctx) {
    const { task, queue, maxAttempts, group = null, headers } = ctx.job;
    return { task, queue, max_attempts: maxAttempts, group, headers, has_parent: !!ctx.parent, awaited: ctx.awaited ?? null };
  },
  env: (ctx, { name }) => shown(() => ctx.env(name)),
  env_prefix: (ctx, { name, length }) => ctx.env(name).slice(0, length),
  hmac: (ctx, { secret, algorithm, text, times }) => shown(() => [...ctx.hmac(secret, algorithm, text.repeat(times))]),
  get: (ctx, { key }) => shown(() => ctx.state.get(key)),
  set: (ctx, { key, value }) => shown(() => ctx.state.set(key, value)),
  fill: (ctx, { key, size }) => shown(() => ctx.state.set(key, "x".repeat(size))),
  delete: (ctx, { key }) => shown(() => ctx.state.delete(key)),
  append: (ctx, { key, value }) => shown(() => ctx.state.set(key, [...(ctx.state.get(key) ?? []), value])),
  step: (ctx, { name }) => ctx.step(name, () => ctx.job.attempt),
  inside_step: (ctx, { name, inner }) => ctx.step(name, () => make(ctx, inner)),
  async steps(ctx, { count }) {
    for (let step = 0; step < count; step++) await ctx.step(String(step), () => null);
  },
  wait: (ctx, { name, ms }) => ctx.wait(name, ms),
  followUp: (ctx, { call, task, payload, options }) => shown(() => void ctx[call](task, payload, options)),
  http: (ctx, { request, secret }) =>
    shown(() => {
      const placeholder = secret ? ctx.env(secret) : "SECRET";
      const { method, url, headers, body, password } = JSON.parse(JSON.stringify(request).replaceAll("SECRET", placeholder));
      if (password) headers.authorization = `Basic ${btoa(`ada:${password}`)}`;
      const response = ctx.http.request(method, url, { headers, body });
      return { status: response.status, url: response.url.replaceAll(placeholder, "SECRET"), seen: response.json() };
    }),
  query: (ctx, { database, statement }) => shown(() => ctx.sql(database).query(statement)),
  async transaction(ctx, { statements }) {
    const outcomes = [];
    const work = async (transaction) => {
      for (const statement of statements) outcomes.push(await shown(() => void transaction.execute(statement)));
    };
    outcomes.push(await shown(() => ctx.sql("main").transaction(work)));
    return outcomes;
  },
  redis: (ctx, { server, words }) => shown(() => ctx.redis(server).command(...words)),
  text: (_, { size }) => "x".repeat(size),
  retry(ctx, { until }) {
    if (ctx.job.attempt < until) throw new Retry("later", { after: 20 });
  },
  fatal() {
    throw new Fatal("never");
  },
  tenant: (ctx) => ctx.job.tenant ?? null,
  async throttle_once(ctx, { ms }) {
    let isFirst = false;
    await ctx.step("throttled", () => (isFirst = true));
    if (isFirst) throw new Throttle(ms);
  },
  signal: (ctx, { name, ms }) => ctx.signal(name, ms ?? undefined) ?? null,
  send_signal(ctx, { to, name, value }) {
    const id = to === "parent" ? ctx.parent : to === "self" ? ctx.job.id : to;
    return shown(() => ctx.sendSignal(id, name, value));
  },
  call_all: (ctx, { name, jobs }) =>
    ctx.callAll(name, jobs.map(({ task, payload, options }) => ({ task, payload, ...options }))).map(shownEnd),
  call_one: (ctx, { name, task, payload, options }) => ctx.call(name, task, payload, options),
  results: (ctx) => Array.from(ctx.results(), shownEnd),
  async catch(ctx, { inner }) {
    try {
      return await make(ctx, inner);
    } catch {
      return "Caught";
    }
  },
  once: (ctx, { database, name, statements, fail_until: until = 0 }) =>
    ctx.sql(database).once(name, (transaction) => {
      for (const statement of statements) transaction.execute(statement);
      calls.retry(ctx, { until });
      return ctx.job.attempt;
    }),
};

function make(ctx, call) {
  return calls[["enqueue", "then"].includes(call.call) ? "followUp" : call.call](ctx, call);
}

async function run(ctx, script) {
  const results = [];
  for (const call of script.calls) results.push(await make(ctx, call));
  return results;
}

/** Runs each item's calls. Those that concern one job go to its item. */
const runBatch = batch((ctx, items) => {
  if (items.some(({ payload }) => payload.calls.some(({ call }) => call === "fail_batch"))) {
    throw new Fatal("the whole batch fails");
  }
  const makeFor = (item, call) => {
    if (call.call === "batch_size") return items.length;
    if (call.call === "on_context") return make(ctx, call.inner);
    return make(["tenant", "enqueue", "retry"].includes(call.call) ? item : ctx, call);
  };
  return items.map(async (item) => {
    const results = [];
    for (const call of item.payload.calls) results.push(await makeFor(item, call));
    return results;
  });
});

function answerSql(statement) {
  if (statement.includes("missing")) throw new Failed("no such table");
  return [{ one: 1 }];
}

function answerHttp(request) {
  const { pathname, search } = new URL(request.url);
  const [status, location] = given.redirects[pathname.slice(1)] ?? [];
  if (status) return { status, headers: { location: location + search }, body: "null" };
  const headers = Object.entries(request.headers).filter(([name]) => given.echoed_headers.includes(name));
  const seen = { method: request.method, headers: Object.fromEntries(headers), body: request.text() };
  return { json: { ...seen, ...(search && { query: search.slice(1) }) } };
}

const outcomes = {};
for (const [name, payloads] of Object.entries(given.cases)) {
  const node = new TestNode().task("script.run", run).task("other.run", run).enqueue("other.*").enqueue("absent.run");
  node.task("script.run_batch", runBatch).batchSize("script.run_batch", 4);
  node.env("KEY", "granted").http(answerHttp).sql("main", answerSql).redis("cache", (words) => words[1]);
  for (const [secret, key] of Object.entries(given.secrets)) node.secret(secret, new Uint8Array(key));
  for (const payload of payloads) await node.runToEnd(new TestJob(payload, { task: "script.run" }));
  outcomes[name] = node.jobs().map((job) => {
    const { payload, state, attempt } = job;
    return { payload, state, attempt, result: state === "succeeded" ? job.result : null };
  });
}
process.stdout.write(JSON.stringify(outcomes));
