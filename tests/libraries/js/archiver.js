// package: archiver@8.0.0 jszip@3.10.2
// work: stream a zip archive
// plugin: documents
// result: "{id}"
import { buffer } from "node:stream/consumers";
import { ZipArchive } from "archiver";
import JSZip from "jszip";

export async function run({ id }) {
  const archive = new ZipArchive().append(id, { name: "id.txt" });
  const [bytes] = await Promise.all([buffer(archive), archive.finalize()]);
  return (await JSZip.loadAsync(bytes)).file("id.txt").async("string");
}
