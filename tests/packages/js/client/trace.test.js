// Jobs get the trace of the code that enqueues them, from the real OpenTelemetry.

import assert from "node:assert/strict";
import http from "node:http";
import { describe, it } from "node:test";

import { context, INVALID_SPAN_CONTEXT, propagation, ROOT_CONTEXT, trace } from "@opentelemetry/api";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";

import { startProxy } from "../support/index.js";
import { idleQueue, patientClient, useNode } from "./common.js";

const OWN = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

new NodeTracerProvider().register();

/** The headers that OpenTelemetry's own propagator writes. */
function current() {
  const headers = {};
  propagation.inject(context.active(), headers);
  return headers;
}

/** Runs `work` in a new span, and gives what it gave and that span's headers. */
function traced(work, parent = ROOT_CONTEXT) {
  return trace.getTracer("tests").startActiveSpan("request", {}, parent, async () => {
    assert.ok(current().traceparent);
    return [await work(), current()];
  });
}

describe("the caller's trace", () => {
  const shared = useNode();
  const queue = idleQueue();
  const headersOf = async ({ id }) => (await shared.client.job(id)).headers;

  it("goes to a job, with its state", async () => {
    // The flags say that this trace is not sampled.
    const incoming = propagation.extract(ROOT_CONTEXT, { traceparent: OWN.replace(/1$/, "0"), tracestate: "a=1,b=2" });
    const headers = { k: "v", TraceState: "old=1" };
    const [handle, expected] = await traced(() => shared.client.enqueue("a.b", 1, { queue, headers }), incoming);
    assert.equal(expected.tracestate, "a=1,b=2");
    assert.deepEqual(await headersOf(handle), { k: "v", ...expected });
  });

  it("is not kept in a schedule, whose jobs outlive it", async () => {
    const settings = { cron: "@yearly", job: { task: "a.b", queue, headers: { k: "v" } } };
    const [{ job }] = await traced(() => shared.client.setSchedule("yearly", settings));
    assert.deepEqual(job.headers, { k: "v" });
  });

  it("is left out when there is none", async () => {
    const enqueue = () => shared.client.enqueue("a.b", 1, { queue });
    assert.deepEqual(await headersOf(await enqueue()), {});
    assert.deepEqual(await headersOf(await context.with(trace.setSpanContext(ROOT_CONTEXT, INVALID_SPAN_CONTEXT), enqueue)), {});
  });

  it("goes to each job of a batch, unless that has its own or no room", async () => {
    const [own, full] = [{ TraceParent: OWN }, { k: "v".repeat(65_500) }];
    const jobs = [undefined, {}, own, full].map((headers) => ({ task: "a.b", queue, headers }));
    // The same objects are enqueued twice, and keep nothing of the first trace.
    for (let round = 0; round < 2; round++) {
      const [handles, expected] = await traced(() => shared.client.enqueueAll(jobs));
      assert.deepEqual(await Promise.all(handles.map(headersOf)), [expected, expected, own, full]);
    }
  });

  it("goes to a job in an outbox", async () => {
    const rows = [];
    const [, expected] = await traced(() => shared.client.enqueueIn(async (row) => rows.push(row), "a.b"));
    assert.deepEqual(JSON.parse(rows[0].job).headers, expected);
  });

  it("stays each call's own when calls share a request", async (t) => {
    // This sends the current span with each request, as the instrumentation of `node:http` does.
    const { request } = http;
    t.mock.method(http, "request", (options) => request({ ...options, headers: { ...options.headers, ...current() } }));
    const proxy = await startProxy(t, shared.node.url);
    const client = patientClient(proxy.url);
    const enqueue = () => client.enqueue("a.b", 1, { queue });

    const calls = await Promise.all([traced(enqueue), enqueue().then((handle) => [handle, {}]), traced(enqueue)]);
    calls.push(await traced(enqueue));
    for (const [handle, expected] of calls) assert.deepEqual(await headersOf(handle), expected);
    assert.deepEqual(proxy.requests.map(({ headers }) => headers.traceparent), [undefined, calls[3][1].traceparent]);
  });
});
