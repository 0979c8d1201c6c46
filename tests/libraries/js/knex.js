// package: knex@3.3.0 pg@8.23.1
// work: insert and select on PostgreSQL
// plugin: orms
// result: {"body": "Grüße"}
// server: postgres SELECT body FROM notes WHERE id = '{id}' -> Grüße
import knex from "knex";

const db = knex({ client: "pg", connection: { connectionString: process.env.POSTGRES_URL, ssl: true } });

export async function run({ id }) {
  await db.transaction((tx) => tx("notes").insert({ id, body: "Grüße" }));
  return db("notes").where({ id }).first("body");
}
