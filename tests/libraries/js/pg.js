// package: pg@8.23.1
// work: insert and select from a pool, with TLS and SCRAM
// plugin: databases
// result: [{"body": "Grüße"}]
// server: postgres SELECT body FROM notes WHERE id = '{id}' -> Grüße
import pg from "pg";

const pool = new pg.Pool({ connectionString: process.env.POSTGRES_URL, ssl: true });

export async function run({ id }) {
  await pool.query("INSERT INTO notes VALUES ($1, $2)", [id, "Grüße"]);
  return (await pool.query("SELECT body FROM notes WHERE id = $1", [id])).rows;
}
