// package: sequelize@6.37.8 mysql2@3.27.0
// work: create and find a model on MariaDB
// plugin: orms
// result: "Grüße"
// server: mariadb SELECT body FROM notes WHERE id = '{id}' -> Grüße
import { DataTypes, Sequelize } from "sequelize";

const db = new Sequelize(process.env.MYSQL_URL, { logging: false });
const columns = { id: { type: DataTypes.STRING, primaryKey: true }, body: DataTypes.STRING };
const Note = db.define("note", columns, { timestamps: false });

export async function run({ id }) {
  await Note.create({ id, body: "Grüße" });
  return (await Note.findByPk(id)).body;
}
