// The project's package.json.

import { existsSync, readFileSync } from "node:fs";

const manifest = existsSync("package.json") ? JSON.parse(readFileSync("package.json", "utf8").trimStart()) : {};

export const dependencies = Object.keys(manifest.dependencies ?? {});

/** @param {"locales" | "files"} name A list in the `thallo` object. */
export function setting(name) {
  const unknown = Object.keys(manifest.thallo ?? {}).find((key) => key !== "locales" && key !== "files");
  if (unknown) throw new Error(`package.json: \`thallo\` takes \`locales\` and \`files\`, not \`${unknown}\``);
  const list = manifest.thallo?.[name] ?? [];
  if (Array.isArray(list) && list.every((item) => typeof item === "string")) return list;
  throw new Error(`package.json: \`thallo.${name}\` must be a list of strings`);
}
