// package: tar@8.2.3
// work: pack a folder as .tar.gz, and unpack it
// plugin: documents
// result: "{id}"
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { create, extract } from "tar";

export async function run({ id }) {
  const folder = mkdtempSync("/tmp/tar-");
  writeFileSync(`${folder}/id.txt`, id);
  mkdirSync(`${folder}/copy`);
  await create({ cwd: folder, file: `${folder}/all.tar.gz`, gzip: true }, ["id.txt"]);
  await extract({ cwd: `${folder}/copy`, file: `${folder}/all.tar.gz` });
  return readFileSync(`${folder}/copy/id.txt`, "utf8");
}
