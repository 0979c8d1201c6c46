import fs from "node:fs";
import fsp from "node:fs/promises";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";

import { next, outcome, record } from "./common.js";

/** Runs the work in a new folder of /tmp, and in one of the granted folder. */
const inBoth =
  (work) =>
  async ({ folder }) => {
    const seen = [];
    for (const parent of ["/tmp", folder]) {
      const root = fs.mkdtempSync(`${parent}/node-`);
      seen.push(JSON.parse(JSON.stringify(await work(root)).replaceAll(root, "ROOT")));
      fs.rmSync(root, { recursive: true });
      seen.push(fs.existsSync(root));
    }
    return seen;
  };

export const filesAreWrittenAndRead = inBoth(async (root) => {
  const file = `${root}/é.txt`;
  fs.writeFileSync(file, "one");
  await fsp.appendFile(pathToFileURL(file), Buffer.from(" two"));
  const fd = fs.openSync(file, "r+");
  const bytes = Buffer.alloc(4);
  const counts = [
    fs.writeSync(fd, "O"),
    fs.writeSync(fd, "T", 4),
    fs.readSync(fd, bytes, 1, 2, null),
    (await promisify(fs.read)(fd, bytes, 3, 1, 6)).bytesRead,
  ];
  fs.ftruncateSync(fd, 6);
  fs.closeSync(fd);
  fs.utimesSync(file, 1, new Date(5000));
  const stats = await fsp.stat(file);
  const handle = await fsp.open(`${root}/big`, "w+");
  await handle.writeFile(Buffer.alloc(2_500_000, "abc"));
  const { buffer } = await handle.read(Buffer.alloc(3), 0, 3, 2_400_001);
  await handle.close();
  return [
    counts,
    bytes,
    await promisify(fs.readFile)(file, "utf8"),
    stats.size,
    stats.isFile(),
    stats.mtime,
    buffer,
    fs.readFileSync(`${root}/big`).length,
  ];
});

export const foldersAreListedCopiedAndRemoved = inBoth(async (root) => {
  const made = [fs.mkdirSync(`${root}/a/b`, { recursive: true }), fs.mkdirSync(`${root}/a/b`, { recursive: true })];
  await fsp.writeFile(`${root}/a/b/c`, Readable.from(["x", "y"]));
  fs.cpSync(`${root}/a`, `${root}/copy`, { recursive: true });
  await fsp.rename(`${root}/a/b/c`, `${root}/moved`);
  const entries = fs.readdirSync(root, { withFileTypes: true }).map((entry) => [entry.name, entry.isDirectory()]);
  return [
    made,
    entries.sort(),
    (await fsp.readdir(root, { recursive: true })).sort(),
    fs.readFileSync(`${root}/copy/b/c`, "utf8"),
  ];
});

export const failuresHaveNodesCodes = inBoth(async (root) => {
  fs.writeFileSync(`${root}/file`, "");
  const { message, code, errno, syscall, path } = await fsp.readFile(`${root}/missing`).catch((error) => error);
  const failures = [
    () => fs.readFileSync(root),
    () => fs.mkdirSync(root),
    () => fs.rmdirSync(root),
    () => fs.readdirSync(`${root}/file`),
    () => fs.writeFileSync(`${root}/file`, "", { flag: "wx" }),
    () => fs.writeFileSync(`${root}/no/file`, ""),
    () => fs.readFileSync("/no/such/folder"),
    () => fs.closeSync(9999),
    () => fs.readFileSync({}),
    () => fs.statSync(`${root}/missing`, { throwIfNoEntry: false }),
  ];
  return [message, code, errno, syscall, path, failures.map(outcome)];
});

export const filesStream = inBoth(async (root) => {
  const writer = fs.createWriteStream(`${root}/log`);
  const seen = record(writer, "open ready finish close");
  await pipeline(Readable.from(["01234", "56789"]), writer);
  const missing = fs.createReadStream(`${root}/missing`);
  record(missing, "open error close", seen);
  await next(missing, "close");
  return [
    seen,
    writer.bytesWritten,
    await text(fs.createReadStream(`${root}/log`, { start: 2, end: 7, highWaterMark: 4 })),
  ];
});

export const aFolderIsOpenedInEachStyle = inBoth(async (root) => {
  fs.mkdirSync(`${root}/opened/only`, { recursive: true });
  const blocking = fs.opendirSync(`${root}/opened`);
  const names = [blocking.readSync().name, blocking.readSync(), blocking.closeSync()];
  const withCallback = await new Promise((resolve) => fs.opendir(`${root}/opened`, (_, dir) => resolve(dir)));
  for await (const entry of withCallback) names.push(entry.name, entry.isDirectory());
  return names;
});
