// An Express application with tasks, for a real node to call.

import { once } from "node:events";
import { setImmediate } from "node:timers/promises";

import express from "express";
import { Fatal, raw, Receiver, Retry, Snooze, Throttle } from "thallo/app";

const receiver = new Receiver({ secret: process.env.THALLO_APP_SECRET });
const snoozed = new Set();
const appended = [];

receiver.task("billing", (ctx, payload) => {
  ctx.log.warn("got %s", payload);
  return { payload, job: ctx.job, parent: ctx.parent };
});

receiver.task("billing.increment", (ctx, number) => number + 1n);

receiver.task(
  "billing.reverse",
  raw((ctx, bytes) => bytes.toReversed()),
);

receiver.task("billing.refuse", () => {
  throw new Fatal("the card is stolen");
});

receiver.task("billing.crash", (ctx, order) => order.customer);

receiver.task("billing.outlast", async () => {
  const stopping = once(process, "SIGTERM");
  console.log("waiting for SIGTERM");
  await stopping;
});

receiver.task("billing.retry", (ctx, after) => {
  if (ctx.job.attempt === 1) throw new Retry("the bank is busy", { after });
});

receiver.task("billing.snooze", ({ job }) => {
  if (snoozed.has(job.id)) return job.attempt;
  snoozed.add(job.id);
  throw new Snooze(50);
});

receiver.task("billing.throttle", () => {
  throw new Throttle(600_000);
});

receiver.task("billing.remind", (ctx) =>
  ctx.enqueue(".main", null, { cost: 2, unique: "remind", debounce: 600_000, debounceMax: 1_200_000, expiresIn: 1_800_000 }),
);

receiver.task("billing.fanOut", (ctx, tasks) => {
  ctx.then(".count");
  return tasks.map((task) => ctx.enqueue(task, { a: 1, b: 2 }, { maxAttempts: 7, timeout: 90_000 }));
});

receiver.task("billing.count", (ctx) => ctx.awaited);

receiver.task("billing.append", async (ctx, number) => {
  if (number % 3 === 0 && ctx.job.attempt === 1) throw new Retry("not yet", { after: 50 });
  await setImmediate();
  appended.push(number);
  return appended;
});

receiver.task("mail.send", () => "sent");

if (process.env.NEW_TASK) receiver.task(process.env.NEW_TASK, () => "deployed");

const app = express();
app.post("/thallo", receiver.node);
app.post("/small", new Receiver({ secret: process.env.THALLO_APP_SECRET, maxBody: 1000 }).node);
app.post("/parsed", express.json(), receiver.node);
const server = app.listen(process.env.PORT, "127.0.0.1");
process.once("SIGTERM", () => server.close());
