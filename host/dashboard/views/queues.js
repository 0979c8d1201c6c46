// Queues, and the partitions that serve them.

import { assign, pauseQueue, scale } from "../actions.js";
import { h } from "../dom.js";
import { count, number } from "../format.js";
import { STATES, card, empty, excerpt, gauge, heading, link, pill, table, time } from "../parts.js";

/** @type {State[]} */
const COUNTED = ["ready", "running", "scheduled", "waiting", "retrying", "parked", "dead", "succeeded"];

/** @type {View} */
export async function queues(status) {
  return [
    heading("Queues", "Pausing or scaling binds every node, also after a restart."),
    card("Queues", queueTable(status)),
    card("Partitions", partitionTable(status)),
  ];
}

/** @param {Status} status */
export function queueTable(status) {
  if (!status.queues.length) return empty("There are no queues yet", "A queue appears once a node serves it or a job names it.");
  /** @type {(state: State) => [string, (queue: QueueStatus) => Child, "number"]} */
  const column = (state) => [state, (queue) => {
    const figure = queue[state] ? h(`span.figure.${STATES[state]}`, null, number(queue[state])) : null;
    return figure ? link("jobs", { queue: queue.name, state }, figure) : h("span.zero", null, queue.error ? "?" : "0");
  }, "number"];
  return table(status.queues, (queue) => queue.name, [
    ["Queue", describe, "wide"],
    ["Nodes", (queue) => queue.consumers, "number"],
    ...COUNTED.map(column),
    ["Actions", (queue) => [!queue.consumers && assign(queue, status), pauseQueue(queue)], "buttons"],
  ]);
}

/** @param {QueueStatus} queue */
function describe({ name, paused, store, source, error }) {
  return [
    link("jobs", { queue: name }, h("strong", null, name)),
    paused && [" ", pill("warn", "paused")],
    store && h("small", null, `in ${store}`),
    source && h("small", null, `fed by ${source.url}, where ${count(source.waiting, "message")} wait`),
    excerpt(error ?? source?.error),
  ];
}

/** @param {Status} status */
function partitionTable(status) {
  const pools = status.nodes.flatMap((node) => node.pools);
  const rows = [...new Set(pools.map((pool) => pool.partition))].toSorted().map((name) => pools.filter((pool) => pool.partition === name));
  /** @type {(row: Pool[], field: "running" | "concurrency") => number} */
  const sum = (row, field) => row.reduce((all, pool) => all + pool[field], 0);
  if (!rows.length) return empty("No node is running", "Start one:", "thallo run");
  return table(rows, ([pool]) => pool.partition, [
    ["Partition", ([pool]) => h("strong", null, pool.partition)],
    ["Queues", (row) => [...new Set(row.flatMap((pool) => pool.queues))].join(", "), "wide"],
    ["Nodes", (row) => row.length, "number"],
    ["Workers busy", (row) => gauge(sum(row, "running"), sum(row, "concurrency"), "Workers busy")],
    ["Last progress", (row) => time(row.map((pool) => pool.last_progress_at ?? "").toSorted().at(-1) ?? null, status) || "never"],
    ["Actions", ([pool]) => scale(pool), "buttons"],
  ]);
}
