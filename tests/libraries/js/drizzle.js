// package: drizzle-orm@0.45.4 pg@8.23.1
// work: insert and select on PostgreSQL
// plugin: orms
// result: [{"id": "{id}", "body": "Grüße"}]
// server: postgres SELECT body FROM notes WHERE id = '{id}' -> Grüße
import { eq } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";
import { pgTable, text } from "drizzle-orm/pg-core";

const notes = pgTable("notes", { id: text().primaryKey(), body: text() });
const db = drizzle({ connection: { connectionString: process.env.POSTGRES_URL, ssl: true } });

export async function run({ id }) {
  await db.insert(notes).values({ id, body: "Grüße" });
  return db.select().from(notes).where(eq(notes.id, id));
}
