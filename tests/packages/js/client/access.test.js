// A node that serves HTTPS with a private authority, and a token that may only enqueue some tasks.

import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import http from "node:http";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";
import { promisify } from "node:util";

import { Conflict, NotFound, Unauthorized, Unreachable } from "thallo/client";

import { cleanEnv, root, startNode, temporaryFolder } from "../support/index.js";
import { collect, idleQueue, patientClient, payloadsIn, range, rejection } from "./common.js";

const folder = temporaryFolder();
const authority = join(folder, "ca.crt");
const CONFIG = `
[http]
tls = { cert = "${folder}/server.crt", key = "${folder}/server.key" }
tokens = [
  { name = "shop", token = "the-token-of-the-shop", allow = ["enqueue"], tasks = ["math.*"] },
  { name = "operator", token = "the-token-of-the-operator", allow = ["enqueue", "read", "steer"] },
  { name = "viewer", token = "the-token-of-the-viewer", allow = ["read"] },
]`;

function certify() {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
  const ofAuthority = "-subj /CN=ca -keyout ca.key -out ca.crt";
  const ofServer =
    "-subj /CN=node -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key " +
    "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
  for (const options of [ofAuthority, ofServer]) {
    execFileSync("openssl", `${request} ${options}`.split(" "), { cwd: folder, stdio: "pipe" });
  }
}

describe("a node with TLS and scoped tokens", () => {
  let node, shop, operator;
  const clientOf = (holder) => patientClient(node.url, { token: `the-token-of-the-${holder}`, tls: { ca: readFileSync(authority) } });

  before(async () => {
    certify();
    node = await startNode({ config: CONFIG, plugins: { math: "math" } });
    [shop, operator] = [clientOf("shop"), clientOf("operator")];
  });
  after(() => node.stop());

  it("is trusted only when its authority is named", async () => {
    assert.match(node.url, /^https:/);
    await rejection(collect(patientClient(node.url, { retryFor: 0 }).schedules()), Unreachable, /certificate/);
    const script = `import { Client } from "thallo/client"; console.log(await new Client(undefined, { timeout: 60_000 }).tenants());`;
    const env = { ...cleanEnv, THALLO_URL: node.url, THALLO_TOKEN: "the-token-of-the-viewer", NODE_EXTRA_CA_CERTS: authority };
    const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "--eval", script], { cwd: root, env });
    assert.equal(stdout, "[]\n");
  });

  it("gives its results to a token that may only enqueue", async () => {
    const handle = await shop.enqueue("math.add", { a: 2, b: 3 });
    assert.deepEqual([await handle.result(), await shop.result(handle.id)], [5, 5]);
    const handles = await shop.enqueueAll(range(3).map((a) => ({ task: "math.add", payload: { a, b: 1 } })));
    assert.deepEqual(await Promise.all(handles.map((each) => each.result())), [1, 2, 3]);
  });

  it("takes that token's signals, for the tasks that it covers", async () => {
    const queue = idleQueue();
    assert.equal((await (await shop.enqueue("math.add", 1, { queue })).signal("go")).duplicate, false);
    await rejection(shop.signal((await operator.enqueue("mail.send", 1, { queue })).id, "go"), NotFound);
  });

  it("forbids that token every other call", async () => {
    const queue = idleQueue();
    const { id } = await shop.enqueue("math.add", 1, { queue });
    const calls = [
      () => shop.enqueue("mail.send", 1, { queue }),
      () => shop.enqueueAll([{ task: "math.add", queue }, { task: "mail.send", queue }]),
      () => collect(shop.jobs()),
      () => shop.cancel(id),
      () => shop.retry(id),
      () => shop.delete(id),
      () => collect(shop.schedules()),
      () => shop.setSchedule("daily", { cron: "@daily", job: { task: "math.add" } }),
      () => shop.events(),
    ];
    for (const call of calls) {
      const { code, mayHaveActed } = await rejection(call(), Unauthorized, /the token "shop"/);
      assert.deepEqual([code, mayHaveActed], ["forbidden", false]);
    }
    assert.deepEqual((await collect(operator.jobs({ queue }))).map((job) => [job.id, job.state]), [[id, "ready"]]);
  });

  it("hides a job of a task that the token does not cover", async () => {
    const queue = idleQueue();
    const { id } = await operator.enqueue("mail.send", 1, { queue, unique: "key" });
    await rejection(shop.result(id), NotFound);
    for (const fields of [{ id }, { unique: "key" }]) {
      await rejection(shop.enqueue("math.add", 1, { queue, ...fields }), Conflict, /a task that this token does not cover/);
    }
  });

  it("fails only the call of a forbidden job in a shared request", async (t) => {
    const { mock: requests } = t.mock.method(http, "request");
    const [queue, other] = [idleQueue(), idleQueue()];
    await Promise.all(range(10).map((n) => shop.enqueue("math.add", n, { queue: other })));
    assert.equal(requests.callCount(), 1);

    const enqueue = (n) => shop.enqueue(n === 3 ? "mail.send" : "math.add", n, { queue, exclusive: n === 7 ? "cluster" : undefined });
    const calls = range(10).map(enqueue);
    await Promise.allSettled(calls);
    await rejection(calls[3], Unauthorized, /mail\.send/);
    await rejection(calls[7], Unauthorized, /exclusive/);
    await Promise.all(calls.filter((_, n) => n !== 3 && n !== 7));
    assert.deepEqual(await payloadsIn(operator, queue), [0, 1, 2, 4, 5, 6, 8, 9]);
  });

  it("fails the calls of a token that may not enqueue after one request", async (t) => {
    const { mock: requests } = t.mock.method(http, "request");
    const viewer = clientOf("viewer");
    await Promise.all(range(10).map((n) => rejection(viewer.enqueue("math.add", n), Unauthorized, /lacks the scope/)));
    assert.equal(requests.callCount(), 1);
  });

  it("names the token of an operator's action in its event", async () => {
    const { id } = await operator.enqueue("math.add", 1, { queue: idleQueue() });
    const events = await operator.events({ id });
    await operator.cancel(id);
    assert.equal((await events.next()).value.token, "operator");
    await events.return();
  });
});
