import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, before, describe, it } from "node:test";

import mysqlCallbacks from "mysql2";
import mysql from "mysql2/promise";
import pg from "pg";
import { Client, NotFound, Refused, ResultTimeout } from "thallo/client";

import { binary, freePort, startMariadb, startNode, startPostgres, until } from "../support/index.js";
import { patientClient, rejection, TOKEN, WRONG_JOBS } from "./common.js";
import { documentedInsert, ORMS } from "./orms.js";

const DATABASES = {
  postgres: {
    start: startPostgres,
    store: "redis",
    schema: "public",
    async connect(url) {
      const connection = new pg.Client(url);
      await connection.connect();
      return connection;
    },
    rows: (answer) => answer.rows,
    pools: (url) => [new pg.Pool({ connectionString: url })],
    async otherConnections(t, url) {
      const pool = new pg.Pool({ connectionString: url });
      const connection = await pool.connect();
      t.after(() => (connection.release(), pool.end()));
      return [[connection, (sql) => connection.query(sql)]];
    },
  },
  mariadb: {
    start: startMariadb,
    store: "sqlite",
    schema: "test",
    connect: (uri) => mysql.createConnection({ uri, multipleStatements: true }),
    rows: (answer) => answer[0],
    pools: (url) => [mysql.createPool(url), mysqlCallbacks.createPool(url)],
    async otherConnections(t, url) {
      const [pool, withCallbacks] = [mysql.createPool(url), mysqlCallbacks.createConnection(url)];
      const pooled = await pool.getConnection();
      t.after(() => Promise.all([pool.end(), withCallbacks.promise().end()]));
      await pooled.query("SET sql_mode = 'NO_BACKSLASH_ESCAPES'");
      return [
        [pooled, (sql) => pooled.query(sql)],
        [withCallbacks, (sql) => withCallbacks.promise().query(sql)],
      ];
    },
  },
};

for (const [dialect, database] of Object.entries(DATABASES)) {
  describe(`enqueueIn on ${dialect}, for a node on ${database.store}`, () => {
    let server, node, client, connection;
    const table = `${database.schema}.Mail_Outbox`;
    const payload = { text: `'); DROP TABLE x; -- \\ ? $1 é😀 \0 \ud83d`, big: 2n ** 64n };
    const rowsIn = async (name) => database.rows(await connection.query(`SELECT queue, job FROM ${name}`));

    before(async () => {
      server = await database.start();
      connection = await database.connect(server.url);
      for (const name of ["thallo_outbox", table]) {
        await connection.query(String(execFileSync(binary, ["outbox", "schema", dialect, "--table", name])));
      }
      const config = `
        [partition.default]
        source = { url = "${server.url}" }
        [partition.mail]
        source = { url = "${server.url}", table = "${table}" }`;
      node = await startNode({ store: database.store, config, token: TOKEN, plugins: { probe: "probe-wasip1" } });
      client = patientClient(node.url);
    });
    after(async () => {
      await Promise.all([node?.stop(), connection?.end()]);
      await server.stop();
    });

    /** Enqueues a job that is rolled back, and then one that is committed. */
    async function checkTransactions(given, query) {
      await query("BEGIN");
      const lost = await client.enqueueIn(given, "probe.echo", "rolled back");
      await query("ROLLBACK");
      await query("BEGIN");
      const kept = await client.enqueueIn(given, "probe.echo", payload, { priority: 4 });
      await rejection(kept.result({ timeout: 0 }), ResultTimeout, /has not come from the outbox/);
      const result = kept.result();
      await query("COMMIT");
      assert.deepEqual(await result, payload);
      assert.deepEqual([kept.duplicate, (await client.job(kept.id)).priority], [undefined, 4]);
      await rejection(client.job(lost.id), NotFound);
    }

    it("runs a job after a commit, and never after a rollback", () => {
      return checkTransactions(connection, (sql) => connection.query(sql));
    });

    it("does so on the driver's other kinds of connection", async (t) => {
      for (const [other, query] of await database.otherConnections(t, server.url)) await checkTransactions(other, query);
    });

    for (const [name, open] of Object.entries(ORMS)) {
      it(`does so through ${name}, with the reference's function`, async (t) => {
        const { transaction, models, close } = await open(dialect, server.url);
        t.after(close);
        const enqueue = (tx) => client.enqueueIn(documentedInsert(name, { tx, ...models }), "probe.echo", payload);
        let lost;
        const failing = transaction(async (tx) => {
          await rejection(client.enqueueIn(tx, "probe.echo"), TypeError, /a function that inserts the row/);
          lost = await enqueue(tx);
          throw new Error("roll back");
        });
        await assert.rejects(failing, /roll back/);
        assert.deepEqual(await (await transaction(enqueue)).result(), payload);
        await rejection(client.job(lost.id), NotFound);
      });
    }

    it("writes to the table and the queue that it is given", async () => {
      const handle = await client.enqueueIn(connection, "probe.echo", Uint8Array.of(0, 255), { table, queue: "mail" });
      assert.deepEqual(await handle.result(), Uint8Array.of(0, 255));
    });

    it("needs no node", async () => {
      const offline = new Client(`http://127.0.0.1:${await freePort()}`);
      const { id } = await offline.enqueueIn(connection, "probe.echo", 7, { id: "given" });
      assert.deepEqual([id, await client.result(await until("it is fed", () => isStored(id)))], ["given", 7]);
    });
    const isStored = (id) => client.job(id).then(() => id, () => false);

    it("does not wait for ever for a job that a unique key may absorb", async () => {
      await client.enqueue("probe", 1, { unique: "held", delay: 3_600_000 });
      const absorbed = await client.enqueueIn(connection, "probe", 2, { unique: "held" });
      await until("the row is taken", async () => (await rowsIn("thallo_outbox")).length === 0);
      await rejection(absorbed.result(), Refused, /give `result` a timeout/);
      await rejection(absorbed.result({ timeout: 0 }), ResultTimeout, /`unique` key/);
    });

    it("refuses a wrong job or table before it writes, and leaves the transaction usable", async () => {
      await connection.query("BEGIN");
      for (const [task, wrong, fields, why] of WRONG_JOBS) {
        await rejection(client.enqueueIn(connection, task, wrong, fields), Refused, why);
      }
      await rejection(client.enqueueIn(connection, "a.b", 1, { table: "t; DROP TABLE t" }), Refused, /schema.table/);
      assert.deepEqual(await rowsIn("thallo_outbox"), []);
      await connection.query("ROLLBACK");
    });

    it("refuses a pool, which would commit at once", async () => {
      for (const pool of database.pools(server.url)) {
        await rejection(client.enqueueIn(pool, "probe"), TypeError, /a pool is not a transaction/);
        await pool.end();
      }
    });
  });
}

describe("enqueueIn with anything else", () => {
  const client = new Client("http://unused.invalid");

  it("refuses a function that has not run its INSERT", async () => {
    const builder = { execute() {} };
    for (const insert of [() => builder, async () => builder, () => {}]) {
      await rejection(client.enqueueIn(insert, "a.b"), TypeError, /must run the INSERT/);
    }
  });

  it("refuses an ORM's own transaction, and says what to pass", async () => {
    for (const other of [undefined, { query() {} }, Object.assign(() => Promise.resolve(), { raw() {} })]) {
      await rejection(client.enqueueIn(other, "a.b"), TypeError, /a function that inserts the row/);
    }
  });
});

describe("enqueueIn, for a node whose store is in the same database", () => {
  it("writes to the intake, which needs no source", async (t) => {
    const server = await startPostgres();
    const node = await startNode({ store: server.url, token: TOKEN, plugins: { probe: "probe-wasip1" } });
    const [client, connection] = [patientClient(node.url), await DATABASES.postgres.connect(server.url)];
    t.after(() => Promise.all([node.stop(), connection.end()]).then(() => server.stop()));
    const enqueue = async (payload, end) => {
      await connection.query("BEGIN");
      const handle = await client.enqueueIn(connection, "probe.echo", payload, { table: "thallo.intake" });
      await connection.query(end);
      return handle;
    };
    const [lost, kept] = [await enqueue("lost", "ROLLBACK"), await enqueue("\0 \ud83d é", "COMMIT")];
    assert.equal(await kept.result(), "\0 \ud83d é");
    await rejection(client.job(lost.id), NotFound);
  });
});
