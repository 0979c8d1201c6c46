// Builds a project's plugin: node build.js NAME OUTPUT
// `thallo plugin build` runs it in the project's root.
//
// It bundles the code, loads the bundle into QuickJS, and writes a component that starts from the engine's memory.

import { writeFileSync } from "node:fs";
import { argv, exit } from "node:process";

import { formatMessages } from "esbuild";

import { findBatchExports } from "./build/batch-exports.js";
import { bundle } from "./build/bundle.js";
import { writeComponent } from "./build/component.js";
import { filesSection } from "./build/data-files.js";
import { Engine } from "./build/engine.js";
import { link } from "./build/link.js";
import { isOwnFile } from "./build/sources.js";
import { writeTaskTypes } from "./build/task-types.js";
import { findWarnings } from "./build/warnings.js";
import { exports, importsOf, interfaces } from "./build/world.js";

/** @type {Record<string, string>} */
const NEEDS = {
  "wasi:cli": "environment variables",
  "wasi:clocks": "the time",
  "wasi:filesystem": "files",
  "wasi:random": "random numbers",
  "thallo:plugin/codecs": "zlib or MD5",
  "thallo:plugin/poll": "the time",
};

/**
 * Runs top-level code now if that is sound, and gives the memory that instances start from and the names of the tasks.
 * src/load.js has the rule.
 * @param {Engine} engine
 * @param {Awaited<ReturnType<typeof bundle>>} bundled
 */
async function runTopLevel(engine, bundled) {
  const before = engine.save();
  engine.called.clear();
  /** @type {import("./src/load.js").Trial} */
  const trial = engine.ask("tryTopLevel");
  const needs = new Set([...engine.called].map((id) => NEEDS[id] ?? NEEDS[id.split("/")[0]] ?? "the network"));
  if (needs.size === 0) for (const line of trial.output) console.error(line);
  if (trial.error && (trial.isCertain || needs.size === 0)) throw new Error(`the plugin cannot load: ${trial.error}`);
  if (needs.size > 0) {
    console.error(
      `note: top-level code uses ${new Intl.ListFormat("en").format(needs)}, so it will run in each instance's first job`,
    );
    if (trial.error) console.error(`note: with no variables, files or network, it stopped at ${inBrief(trial.error)}`);
    engine.restore(before);
  } else if (!trial.hasRun) {
    throw new Error("the plugin cannot load: its top-level code waits for a promise that can never settle");
  }
  const batchExports = [...trial.batchExports, ...(await findBatchExports(trial.unreachedExports, bundled))];
  engine.ask("finish", { tasks: trial.tasks, batchExports });
  return { memory: engine.save(), taskNames: trial.tasks.map(([task]) => task) };
}

/**
 * An error's first line, and the first of the user's own frames.
 * @param {string} error
 */
function inBrief(error) {
  const [message, ...rest] = error.split("\n");
  const frame = rest.find((line) => line.startsWith("    at ") && !line.includes("node_modules/"));
  return frame ? `${message}\n${frame}` : message;
}

/**
 * @param {import("esbuild").Message[]} messages
 * @param {"error" | "warning"} kind
 */
async function print(messages, kind) {
  const plain = messages.map((message) => ({ ...message, pluginName: "" }));
  for (const text of await formatMessages(plain, { kind })) console.error(text.trimEnd());
}

const [pluginName, output] = argv.slice(2);
try {
  const bundled = await bundle();
  await print(
    bundled.warnings.filter(({ location }) => location && isOwnFile(location.file)),
    "warning",
  );
  for (const warning of findWarnings(bundled.sources)) console.error(`note: ${warning}`);
  const plan = link(bundled.extensions, importsOf(bundled.interfaces), exports);
  const engine = new Engine(plan);
  engine.start(new Engine(plan).compile(bundled.code), bundled.origins);
  const { memory, taskNames } = await runTopLevel(engine, bundled);
  const sections = [engine.interpreterSection(bundled.origins), filesSection(bundled.sources)];
  writeFileSync(output, Buffer.concat([writeComponent(plan, interfaces, memory), ...sections]));
  writeTaskTypes(pluginName, taskNames);
} catch (/** @type {any} */ error) {
  if (error.errors) await print(error.errors, "error");
  else console.error(`error: ${error.message}`);
  exit(1);
}
