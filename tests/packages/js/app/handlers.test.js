// How a handler's end becomes an answer. These use `Receiver.run`, as an application's own tests do.

import assert from "node:assert/strict";
import { it } from "node:test";

import * as sdk from "thallo";
import { Fatal, raw, Receiver, Retry, Snooze, Throttle } from "thallo/app";

import { SECRET } from "./support.js";

/** Runs a handler as the task billing.test. The report also has the `errors` that the application was told of. */
async function run(handler, payload, job) {
  const errors = [];
  const receiver = new Receiver({ secret: SECRET, onError: (...told) => errors.push(told) });
  receiver.task("billing.test", handler);
  return { ...(await receiver.run("billing.test", payload, job)), errors };
}

const throwing = (error) => async (ctx) => {
  ctx.enqueue(".other");
  throw error;
};

it("has the errors and the `raw` of plugins", () => {
  assert.deepEqual([Fatal, Retry, Snooze, raw], [sdk.Fatal, sdk.Retry, sdk.Snooze, sdk.raw]);
});

it("answers Throttle with an outcome of its own, and does not report it as an error", async () => {
  const { outcome, after, errors, followUps } = await run(throwing(new Throttle(1500)));
  assert.deepEqual([outcome, after, errors, followUps, Throttle], ["throttle", 1500, [], [], sdk.Throttle]);
});

it("refuses a debounced `then`", async () => {
  const { outcome, error } = await run((ctx) => ctx.then(".other", null, { unique: "k", debounce: 5 }));
  assert.equal(outcome, "fatal");
  assert.match(error, /takes no `debounce`/);
});

it("refuses a batch handler", () => {
  const receiver = new Receiver({ secret: SECRET });
  assert.throws(() => receiver.task("billing.all", sdk.batch(() => {})), /billing\.all cannot be a batch handler/);
});

it("tells a handler of its job", async () => {
  const awaited = { succeeded: 1, dead: 2, cancelled: 3, duplicates: 4 };
  const { result } = await run((ctx) => [ctx.job, ctx.parent, ctx.awaited], null, { id: "7", parent: "6", awaited });
  const job = { id: "7", task: "billing.test", queue: "default", attempt: 1, maxAttempts: 25, headers: {} };
  assert.deepEqual(result, [job, "6", awaited]);
});

it("keeps every digit of a large integer", async () => {
  assert.deepEqual((await run((ctx, { id }) => [id + 1n], { id: 2n ** 64n })).result, [2n ** 64n + 1n]);
});

it("ends a job whose payload or result is not JSON", async () => {
  const payload = await run(() => {}, new Uint8Array([0xff]));
  assert.match(`${payload.outcome} ${payload.error}`, /^fatal the payload does not decode/);
  const result = await run(() => globalThis);
  assert.match(`${result.outcome} ${result.error}`, /^fatal the result does not encode/);
});

it("drops the follow-ups of a chosen failure, and does not report it", async () => {
  const cases = [
    [new Fatal("no \ud800"), ["fatal", "no \ufffd", undefined]],
    [new Retry("busy"), ["retry", "busy", undefined]],
    [new Retry("busy", { after: 0 }), ["retry", "busy", 0]],
    [new Snooze(1500), ["snooze", undefined, 1500]],
  ];
  for (const [thrown, expected] of cases) {
    const { outcome, error, after, followUps, errors } = await run(throwing(thrown));
    assert.deepEqual([outcome, error, after, followUps, errors], [...expected, [], []]);
  }
});

it("retries any other error with its stack, and tells the application", async () => {
  const thrown = new RangeError("too far", { cause: new Error("the root") });
  const { outcome, error, errors } = await run(throwing(thrown), null, { id: "7" });
  assert.equal(outcome, "retry");
  assert.match(error, /^RangeError: too far\n {4}at .*handlers\.test\.js[^]*Caused by Error: the root/);
  assert.deepEqual([errors.length, errors[0][0], errors[0][1].id], [1, thrown, "7"]);
});

it("retries when what is thrown is no Error", async () => {
  for (const [thrown, text] of [
    [undefined, "undefined"],
    ["text", "text"],
    [Object.create(null), "{}"],
  ]) {
    const { outcome, error } = await run(throwing(thrown));
    assert.deepEqual([outcome, error], ["retry", text]);
  }
});

it("logs an error by default, and answers although `onError` fails", async (t) => {
  const logged = t.mock.method(console, "error", () => {});
  const [handlers, hooks] = [new Error("the handler's"), new Error("the hook's")];
  for (const onError of [undefined, () => Promise.reject(hooks)]) {
    const receiver = new Receiver({ secret: SECRET, onError });
    receiver.task("billing.test", throwing(handlers));
    assert.match((await receiver.run("billing.test")).error, /^Error: the handler's/);
  }
  assert.deepEqual(
    logged.mock.calls.map((call) => call.arguments.at(-1)),
    [handlers, hooks],
  );
});

it("gives follow-ups their ids, fields and payloads", async () => {
  const report = await run((ctx) => {
    ctx.then(".done", undefined, { unique: "once" });
    return [
      ctx.enqueue(".send", { id: 2n ** 64n }, { delay: 1500, group: undefined }),
      ctx.enqueue("mail.send", new Uint8Array([0xff]), { id: "mine", runAt: new Date(0) }),
    ];
  });
  assert.match(report.result[0], /^[0-7][0-9A-HJKMNP-TV-Z]{25}$/);
  assert.deepEqual(report.followUps, [
    { task: "billing.send", id: report.result[0], delay: "1500ms", payload: { id: 2n ** 64n } },
    { task: "mail.send", id: "mine", run_at: "1970-01-01T00:00:00.000Z", payload: new Uint8Array([0xff]) },
  ]);
  assert.deepEqual(report.then, { task: "billing.done", unique: "once", payload: null });
});

it("ends a job that asks for a wrong follow-up", async () => {
  const cases = [
    [(ctx) => [ctx.then(".a"), ctx.then(".b")], /one `then` at most/],
    [(ctx) => ctx.then(".a", null, { delay: 0 }), /takes no `delay`/],
    [(ctx) => ctx.then(".a", null, { id: "1" }), /takes no `id`/],
    [(ctx) => ctx.enqueue(".a", null, { attempts: 1 }), /no field `attempts`/],
    [(ctx) => ctx.enqueue(7), /must be a string/],
  ];
  for (const [handler, reason] of cases) {
    const { outcome, error } = await run(handler);
    assert.match(`${outcome} ${error}`, new RegExp(`^fatal Invalid: .*${reason.source}`));
  }
});

it("takes no follow-up after the answer", async () => {
  const kept = [];
  await run((ctx) => kept.push(ctx));
  assert.throws(() => kept[0].enqueue(".late"), /job has ended/);
});

it("keeps the log of a failed attempt, with its levels", async () => {
  const { log } = await run((ctx) => {
    ctx.log.debug("one");
    ctx.log.warn("two %d", 2, { a: 1 });
    throw new Fatal("done");
  });
  assert.deepEqual(log.map(Object.values), [
    ["debug", "one"],
    ["warn", 'two 2 {"a":1}'],
  ]);
});

it("keeps the newest lines of a long log", async () => {
  const { log } = await run((ctx) => {
    for (let number = 0; number < 100; number++) ctx.log.info(number, "x".repeat(20_000));
  });
  assert.equal(String(log.map((line) => parseInt(line.message))), "97,98,99");
});

it("takes a plugin's name alone for its main task", async () => {
  const receiver = new Receiver({ secret: SECRET });
  receiver.task("billing", () => "billing");
  receiver.task("mail.main", () => "mail");
  for (const task of ["billing", "billing.main", "mail", "mail.main"]) {
    assert.equal((await receiver.run(task)).result, task.split(".")[0]);
  }
  assert.throws(() => receiver.task("billing.main", () => {}), /two tasks are named billing.main/);
});

it("refuses a mistake in a declaration at once", () => {
  const receiver = new Receiver({ secret: SECRET });
  assert.throws(() => receiver.task(() => {}), /needs its full name/);
  assert.throws(() => receiver.task(".charge", () => {}), /is not `plugin.task`/);
  assert.throws(() => new Receiver({ secret: SECRET, maxBody: "1mb" }), /`maxBody` must be a positive number/);
});
