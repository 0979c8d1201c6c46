// Decides what is wrong with the cluster, and which step mends each thing.

import { amend, amendAll, assign, drainNode, pausePlugin, pauseQueue, rollBack, scale, unpin } from "./actions.js";
import { errorsOf, haltedGroups, total } from "./api.js";
import { h } from "./dom.js";
import { count, duration, number, secondsBetween } from "./format.js";
import { digest, errorExcerpt, excerpt, link, linkButton, time } from "./parts.js";

/** @type {Tone[]} */
const URGENCY = ["bad", "warn", "info"];
/** How many findings of one kind are shown before the rest are summed up. */
const OF_A_KIND = 3;
const SLOW_BARRIER_SECONDS = 10;
const LONG_WAIT_SECONDS = 60;

/**
 * @param {Status} status
 * @param {PluginStatus[]} plugins
 * @param {Point[]} points
 * @returns {Promise<Finding[]>} The most urgent first.
 */
export async function findings(status, plugins, points) {
  /** @param {"dead" | "retrying" | "parked"} state */
  const failures = async (state) => {
    const page = await errorsOf(status, state);
    return few(page.errors.map((cause) => ofCause(cause, state, Boolean(page.next), status, plugins)), "error", "failures");
  };
  const halted = async () => few((await haltedGroups(status)).groups.map(ofHalted), "halted group", "groups");
  /**
   * A store that is away must not hide the finding that says so.
   * @param {Error} error
   * @returns {Finding[]}
   */
  const unread = (error) => [{ key: "unread", tone: "warn", title: "Failed jobs cannot be read", detail: error.message }];
  const scans = Promise.all([failures("dead"), halted(), failures("retrying"), failures("parked")]);
  const all = [
    ...few(status.queues.flatMap((queue) => ofQueue(queue, status)), "queue", "queues"),
    ...plugins.flatMap(ofPlugin),
    ...(await scans.then((lists) => lists.flat(), unread)),
    ...ofNodes(status),
    ...ofBacklog(status, points),
  ];
  return all.toSorted((a, b) => URGENCY.indexOf(a.tone) - URGENCY.indexOf(b.tone));
}

/**
 * @param {Finding[]} all
 * @param {string} noun
 * @param {string} page
 * @returns {Finding[]}
 */
function few(all, noun, page) {
  if (all.length <= OF_A_KIND + 1) return all;
  const sorted = all.toSorted((a, b) => URGENCY.indexOf(a.tone) - URGENCY.indexOf(b.tone));
  const [{ key, tone }, title] = [sorted[OF_A_KIND], `${count(all.length - OF_A_KIND, `more ${noun}`)} to look at`];
  return [...sorted.slice(0, OF_A_KIND), { key: `after ${key}`, tone, title, actions: linkButton("See all", page) }];
}

/**
 * @param {Cause} found
 * @param {"dead" | "retrying" | "parked"} state
 * @param {boolean} partial
 * @param {Status} status
 * @param {PluginStatus[]} plugins
 * @returns {Finding}
 */
export function ofCause(found, state, partial, status, plugins) {
  const filter = { state, task: found.task, cause: found.cause };
  const jobs = `${number(found.count)}${partial ? "+" : ""} ${found.task} ${found.count === 1 ? "job is" : "jobs are"} ${state}`;
  // Once another version serves, a rollback could bring back the one that failed.
  const plugin = plugins.find(({ name, nodes }) => found.task.startsWith(`${name}.`) && nodes.some((node) => node.digest === found.last_digest));
  return {
    key: JSON.stringify(filter),
    tone: state === "dead" ? "bad" : "warn",
    title: [link("jobs", filter, jobs), h("small", null, link("job", { id: found.last_job }, ["latest ", time(found.last_at, status)]))],
    detail: errorExcerpt(found.last_error),
    actions: state === "parked" ? linkButton("Plugins", "plugins") : [rollBack(plugin), amendAll("retry", filter)],
  };
}

/**
 * @param {GroupStatus} halted
 * @returns {Finding}
 */
function ofHalted({ queue, group, length, longer, head }) {
  const title = `Group ${group} is halted, with ${count(length - 1, "job")}${longer ? " or more" : ""} waiting`;
  return {
    key: `halted ${queue} ${group}`,
    tone: "bad",
    title: link("job", { id: head?.id }, title),
    detail: errorExcerpt(head?.error),
    actions: head && amend("retry", head.id),
  };
}

/**
 * @param {QueueStatus} queue
 * @param {Status} status
 * @returns {Finding[]}
 */
function ofQueue(queue, status) {
  const [key, waiting] = [`queue ${queue.name}`, `${count(queue.ready, "job")} ready to run.`];
  if (queue.error) {
    return [{ key, tone: "bad", title: `The store of ${key} does not answer`, detail: excerpt(queue.error) }];
  } else if (queue.source?.error) {
    return [{ key, tone: "bad", title: `The source of ${key} cannot be read`, detail: excerpt(queue.source.error) }];
  } else if (queue.paused) {
    return [{ key, tone: "warn", title: `Queue ${queue.name} is paused`, detail: waiting, actions: pauseQueue(queue) }];
  }
  const unserved = !queue.consumers && queue.ready > 0;
  return unserved ? [{ key, tone: "bad", title: `No node serves ${key}`, detail: waiting, actions: assign(queue, status) }] : [];
}

/**
 * @param {PluginStatus} plugin
 * @returns {Finding[]}
 */
function ofPlugin(plugin) {
  const broken = plugin.nodes.find((node) => node.error);
  const refused = plugin.nodes.find((node) => node.refused)?.refused;
  const tried = plugin.nodes.find((node) => node.probation)?.probation;
  /** @type {(Omit<Finding, "key"> & {title: string} | false | null | undefined | "")[]} */
  const all = [
    broken && {
      tone: broken.digest ? "warn" : "bad",
      title: `did not load on ${broken.node}${broken.digest ? ", so an older version serves" : ""}`,
      detail: excerpt(broken.error),
    },
    refused && { tone: "warn", title: "was rolled back by itself", detail: excerpt(refused.why), actions: unpin(plugin, "Try again") },
    plugin.paused && { tone: "warn", title: "is paused", actions: pausePlugin(plugin) },
    plugin.pinned && {
      tone: "info",
      title: "is pinned",
      detail: ["It stays at ", digest(plugin.pinned), ", whatever is deployed."],
      actions: unpin(plugin, "Unpin"),
    },
    tried && {
      tone: "info",
      title: "has a new version on probation",
      detail: `${tried.successes} of ${tried.needed} jobs have succeeded on it, and ${tried.failures} only on the version before.`,
      actions: rollBack(plugin),
    },
  ];
  return all.flatMap((it) => (it ? [{ ...it, key: `${plugin.name} ${it.title}`, title: `Plugin ${plugin.name} ${it.title}` }] : []));
}

/**
 * @param {Status} status
 * @returns {Finding[]}
 */
function ofNodes(status) {
  /** @type {Finding[]} */
  const all = [];
  for (const node of status.nodes) {
    const held = node.pools.map((pool) => pool.held);
    if (held.includes("drained")) {
      all.push({ key: node.id, tone: "warn", title: `Node ${node.name} is drained, and takes no jobs`, actions: drainNode(node) });
    } else if (held.includes("suspended")) {
      all.push({ key: node.id, tone: "bad", title: `Node ${node.name} has lost touch with a store, and its jobs are suspended` });
    }
  }
  for (const barrier of status.barriers) {
    const [age, blocker] = [secondsBetween(barrier.raised_at, status.now), barrier.waiting_for[0]];
    if (age < SLOW_BARRIER_SECONDS) continue;
    all.push({
      key: `barrier ${barrier.job}`,
      tone: "warn",
      title: `An exclusive job has held up ${barrier.scope === "cluster" ? "the cluster" : `a ${barrier.scope}`} for ${duration(age)}`,
      detail: blocker ? ["It waits for ", link("job", { id: blocker.id }, blocker.task), ` on ${blocker.node}.`] : "It is running.",
      actions: linkButton("See the barrier", "nodes"),
    });
  }
  if (!status.leader) {
    all.push({ key: "leader", tone: "warn", title: "No node leads", detail: "Schedules and jobs that run on the leader wait until one does." });
  }
  return all;
}

/**
 * @param {Status} status
 * @param {Point[]} points
 * @returns {Finding[]}
 */
function ofBacklog(status, points) {
  const wait = points.at(-1)?.wait_p95 ?? 0;
  const pools = status.nodes.flatMap((node) => node.pools);
  const full = pools.find((pool) =>
    pool.running >= pool.concurrency && status.queues.some((queue) => queue.ready > pool.concurrency && pool.queues.includes(queue.name)));
  if (!full || wait < LONG_WAIT_SECONDS) return [];
  const detail = `Every worker is busy, ${count(total(status, "ready"), "job")} are ready, and some wait about ${duration(wait)}.`;
  return [{ key: "backlog", tone: "warn", title: `Partition ${full.partition} is falling behind`, detail, actions: scale(full) }];
}
