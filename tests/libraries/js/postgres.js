// package: postgres@4.4.0
// work: insert and select in a transaction, with TLS and SCRAM
// plugin: databases
// result: [{"body": "Grüße"}]
// server: postgres SELECT body FROM notes WHERE id = '{id}' -> Grüße
import postgres from "postgres";

const sql = postgres(process.env.POSTGRES_URL, { ssl: "verify-full" });

export function run({ id }) {
  return sql.begin(async (tx) => {
    await tx`INSERT INTO notes VALUES (${id}, ${"Grüße"})`;
    return [...(await tx`SELECT body FROM notes WHERE id = ${id}`)];
  });
}
