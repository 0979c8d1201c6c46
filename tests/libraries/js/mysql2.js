// package: mysql2@3.27.0
// work: prepared statements from a pool on MariaDB, with TLS
// plugin: databases
// result: [{"body": "Grüße"}]
// server: mariadb SELECT body FROM notes WHERE id = '{id}' -> Grüße
import mysql from "mysql2/promise";

const pool = mysql.createPool({ uri: process.env.MYSQL_URL, ssl: {} });

export async function run({ id }) {
  await pool.execute("INSERT INTO notes VALUES (?, ?)", [id, "Grüße"]);
  const [rows] = await pool.execute("SELECT body FROM notes WHERE id = ?", [id]);
  return rows;
}
