// Runs handlers natively, under node:test, Vitest or any other runner, with no node and no WebAssembly.
//
//     const report = await new TestJob({ name: "Ada" }).run(greet);
//     assert.equal(report.result, "Hello, Ada!");
//
// A `TestNode` adds grants, state and a clock, and can run a job with its retries, children and follow-ups to the end.
// `FakeClient` stands in for the client, in tests of code that enqueues.

export { FakeClient } from "./client.js";
export { TestJob, TestNode } from "./node.js";
export { FollowUp, HttpRequest, JobRecord, Report } from "./records.js";
export { NeverEnds } from "./worker.js";

/** @typedef {import("./servers.js").HttpReply} HttpReply */
