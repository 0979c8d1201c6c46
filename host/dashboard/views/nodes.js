// Nodes, the leader and any barrier.

import { amend, drainNode, stopNode } from "../actions.js";
import { h } from "../dom.js";
import { number, size } from "../format.js";
import { card, empty, facts, gauge, heading, jobLink, pill, table, time } from "../parts.js";

/** @type {View} */
export async function nodes(status) {
  const lead = status.leader ? `${status.leader} leads.` : "No node leads.";
  return [
    heading("Nodes", `${lead} ${status.barriers.length ? "" : "No barrier stands."}`),
    status.barriers.map((standing) => barrier(standing, status)),
    card("Live nodes", status.nodes.length ? nodeTable(status) : empty("No node holds a lease", "Start one:", "thallo run")),
  ];
}

/** @param {Status} status */
function nodeTable(status) {
  /** @param {Pool} pool */
  const load = ({ partition, running, concurrency, held }) =>
    h("div.pool", null, h("span", null, partition), gauge(running, concurrency, `Workers of ${partition}`), held && pill(held === "standby" ? "plain" : "warn", held));
  return table(status.nodes, (node) => node.id, [
    ["Node", (node) => [h("strong", null, node.name), " ", node.leader && pill("good", "leader"), h("small", null, `version ${node.version}`)]],
    ["Workers busy", (node) => node.pools.map(load), "wide"],
    ["Attempts", (node) => number(node.pools.reduce((sum, pool) => sum + pool.finished, 0)), "number"],
    ["Memory", (node) => size(node.memory_bytes), "number"],
    ["Started", (node) => time(node.started_at, status)],
    ["Heartbeat", (node) => time(node.heartbeat_at, status)],
    ["Actions", (node) => [stopNode(node), drainNode(node)], "buttons"],
  ]);
}

/**
 * @param {Barrier} standing
 * @param {Status} status
 */
function barrier(standing, status) {
  const scope = { cluster: "the cluster", partition: `partition ${standing.partition}`, node: `node ${standing.node}` }[standing.scope];
  const summary = facts({
    "For the job": jobLink(standing.job),
    "Raised by": standing.node,
    Raised: time(standing.raised_at, status),
    "Waits for": standing.waiting_for_nodes.join(", ") || "nobody: the job runs",
  });
  const blockers = standing.waiting_for.length > 0 && table(standing.waiting_for, (job) => job.id, [
    ["Must end first", (job) => [h("strong", null, job.task), h("br"), jobLink(job.id)], "wide"],
    ["Node", (job) => job.node],
    ["Started", (job) => time(job.started_at, status)],
    ["Actions", (job) => amend("cancel", job.id), "buttons"],
  ]);
  return card(`A barrier holds ${scope}`, [summary, blockers], amend("cancel", standing.job));
}
