// Which node runs which version of each plugin.

import { pausePlugin, rollBack, unpin } from "../actions.js";
import { request } from "../api.js";
import { h } from "../dom.js";
import { card, digest, empty, excerpt, gauge, heading, link, pill, table, time } from "../parts.js";

/** @type {View} */
export async function plugins(status) {
  /** @type {{plugins: PluginStatus[]}} */
  const { plugins: all } = await request("GET", "plugins");
  const none = empty("No plugin is loaded", "Drop a .wasm file into a node's plugins folder, or start one:", "thallo plugin new mailer");
  return [
    heading("Plugins", "A new version is on probation until enough jobs have succeeded on it."),
    all.length ? all.map((plugin) => one(plugin, status)) : card("Plugins", none),
  ];
}

/**
 * @param {PluginStatus} plugin
 * @param {Status} status
 */
function one(plugin, status) {
  const tasks = [...new Set(plugin.nodes.flatMap((node) => node.tasks))];
  const pushes = plugin.pushed.toReversed().map(({ digest: version, at, verdict }, index) =>
    [index ? "; " : "Pushed: ", digest(version), " ", time(at, status), verdict && `, ${verdict}`]);
  const body = [
    plugin.nodes.length ? table(plugin.nodes, (node) => node.node, [
      ["Node", (node) => node.node],
      ["Version", (node) => node.digest && link("jobs", { digest: node.digest.slice(0, 12) }, digest(node.digest))],
      ["From", (node) => node.app ?? node.origin],
      ["Previous", (node) => digest(node.previous)],
      ["Standing", (node) => standing(plugin, node), "wide"],
    ]) : h("p.remark", null, "No live node has it. A node loads pushed plugins only with loader.accept_pushed."),
    pushes.length > 0 && h("p.remark", null, pushes),
    tasks.length > 0 && h("p.remark.tasks", null, tasks.map((task) => link("jobs", { task }, h("code", null, task)))),
  ];
  const release = plugin.pinned ? unpin(plugin, "Unpin") : plugin.nodes.some((node) => node.refused) && unpin(plugin, "Try again");
  return card(plugin.name, body, [release, rollBack(plugin), pausePlugin(plugin)]);
}

/**
 * @param {PluginStatus} plugin
 * @param {PluginOnNode} node
 */
function standing({ paused, pinned }, { digest: serving, error, probation, task_probation: tasks, refused }) {
  return [
    !serving ? pill("bad", "not loaded") : paused ? pill("warn", "paused") : pill("good", "serving"),
    " ",
    pinned && pinned === serving && pill("info", "pinned"),
    probation && [pill("info", "on probation"), " ", gauge(probation.successes, probation.needed, "Successes")],
    probation && probation.failures > 0 && h("small", null, `${probation.failures} failed on it, and succeeded on the version before`),
    tasks && h("small", null, `Tasks still on probation: ${Object.keys(tasks.successes).length}`),
    refused && [" ", pill("warn", "rolled back"), " from ", digest(refused.digest), excerpt(refused.why)],
    excerpt(error),
  ];
}
