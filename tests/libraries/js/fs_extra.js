// package: fs-extra@11.4.1 glob@15.0.18
// work: copy a folder, and find its files
// plugin: utilities
// result: ["copy/a.json", "first/a.json"]
import fs from "fs-extra";
import { glob } from "glob";

export async function run() {
  const cwd = await fs.mkdtemp("/tmp/extra-");
  await fs.outputJson(`${cwd}/first/a.json`, {});
  await fs.copy(`${cwd}/first`, `${cwd}/copy`);
  return (await glob("**/*.json", { cwd })).sort();
}
