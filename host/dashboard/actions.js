// Buttons that change something. One that cannot be undone, or touches many jobs, asks first.

import { path, request, withQuery } from "./api.js";
import { ask, field, note } from "./dialog.js";
import { h } from "./dom.js";
import { count } from "./format.js";

const PAST = { retry: "retried", cancel: "cancelled", delete: "deleted" };
/** @typedef {keyof typeof PAST} Action */

/** @type {Set<string>} */
const underway = new Set();

/**
 * @param {string} label
 * @param {string} subject What it acts on, for those who cannot see its row.
 * @param {() => Promise<string | null>} act Says what was done, unless the operator backed out.
 * @param {boolean} [primary]
 */
function button(label, subject, act, primary) {
  const name = `${label}: ${subject}`;
  const onclick = async () => {
    if (underway.has(name)) return;
    underway.add(name);
    try {
      const done = await act();
      if (done) note("good", done);
    } catch (error) {
      note("bad", error instanceof Error ? error.message : String(error));
    }
    underway.delete(name);
    dispatchEvent(new Event("changed"));
  };
  const attributes = { type: "button", "data-key": name, "aria-label": name, "aria-busy": String(underway.has(name)), onclick };
  return h(primary ? "button.primary" : "button", attributes, label);
}

/**
 * @param {string} address
 * @param {unknown} [body]
 * @returns {Promise<string>}
 */
async function order(address, body) {
  const { done, unconfirmed, warning } = await request("POST", address, body);
  if (warning) note("warn", warning);
  if (unconfirmed.length) note("warn", `these nodes have yet to confirm it: ${unconfirmed.join(", ")}`);
  return done;
}

/** @param {QueueStatus} queue */
export function pauseQueue({ name, paused }) {
  const act = () => order(path`queues/${name}/${paused ? "resume" : "pause"}`);
  return button(paused ? "Resume" : "Pause", `queue ${name}`, act, paused);
}

/** @param {NodeStatus} node */
export function drainNode({ name, draining }) {
  const act = () => order(path`nodes/${name}/${draining ? "resume" : "drain"}`);
  return button(draining ? "Resume" : "Drain", `node ${name}`, act, draining);
}

/** @param {NodeStatus} node */
export function stopNode({ name }) {
  const body = h("p", null, "It finishes its jobs and exits. It cannot be started again from here.");
  return button("Stop", `node ${name}`, async () => {
    const sure = await ask({ title: `Stop node ${name}?`, body, confirm: "Stop", danger: true });
    return sure && order(path`nodes/${name}/stop`);
  });
}

/** @param {Pool} pool */
export function scale({ partition, concurrency }) {
  return button("Scale", `partition ${partition}`, async () => {
    const body = [
      field("Jobs at once on each node", { name: "count", type: "number", min: 1, max: 100_000, value: concurrency }),
      h("p", null, "Leave it empty to go back to each node's configuration."),
    ];
    const form = await ask({ title: `Scale partition ${partition}`, body, confirm: "Scale" });
    const wanted = Number(form?.get("count"));
    return form && order(path`partitions/${partition}/scale`, wanted ? { concurrency: wanted } : { reset: true });
  });
}

/**
 * @param {QueueStatus} queue
 * @param {Status} status
 */
export function assign({ name }, status) {
  const partitions = new Set(status.nodes.flatMap((node) => node.pools.map((pool) => pool.partition)));
  return button("Serve", `queue ${name}`, async () => {
    const options = [...partitions].map((partition) => h("option", { value: partition }, partition));
    const body = h("label.field", null, "Partition", h("select", { name: "partition", required: true }, options));
    const form = await ask({ title: `Add queue ${name} to a partition`, body, confirm: "Add" });
    return form && order(path`partitions/${String(form.get("partition"))}/assign`, { add: [name] });
  }, true);
}

/** @param {PluginStatus} plugin */
export function pausePlugin({ name, paused }) {
  const act = () => order(path`plugins/${name}/${paused ? "resume" : "pause"}`);
  return button(paused ? "Resume" : "Pause", `plugin ${name}`, act, paused);
}

/**
 * @param {PluginStatus} plugin
 * @param {string} label
 */
export function unpin({ name }, label) {
  return button(label, `plugin ${name}`, () => order(path`plugins/${name}/unpin`));
}

/**
 * Nothing, if there is no version to go back to.
 * @param {PluginStatus | undefined} plugin
 */
export function rollBack(plugin) {
  const to = plugin?.nodes.find((node) => node.previous)?.previous;
  if (!plugin || !to) return null;
  return button("Roll back", `plugin ${plugin.name}`, async () => {
    const body = h("p", null, "Every node serves ", h("code", null, to.slice(0, 12)), " until you unpin it, whatever is deployed meanwhile.");
    const sure = await ask({ title: `Roll back ${plugin.name}?`, body, confirm: "Roll back" });
    return sure && order(withQuery(path`plugins/${plugin.name}/rollback`, { to }));
  });
}

/**
 * @param {State} state
 * @returns {Action[]}
 */
export function actionsOn(state) {
  if (state === "dead" || state === "cancelled") return ["retry", "delete"];
  if (state === "succeeded") return ["delete"];
  return state === "retrying" ? ["retry", "cancel"] : ["cancel"];
}

/** @param {Action} action */
function verb(action) {
  return action.charAt(0).toUpperCase() + action.slice(1);
}

/**
 * @param {Action} action
 * @param {string} id
 */
export function amend(action, id) {
  return button(verb(action), `job ${id}`, async () => {
    const question = { title: "Delete this job?", body: h("p", null, "This cannot be undone."), confirm: "Delete", danger: true };
    if (action === "delete" && !(await ask(question))) return null;
    await (action === "delete" ? request("DELETE", path`jobs/${id}`) : request("POST", path`jobs/${id}/${action}`));
    return `job ${id} is ${PAST[action]}`;
  }, action === "retry");
}

/**
 * Finds the matches first, and acts on no job that comes to match while the question is open.
 * @param {Action} action
 * @param {Query} filter
 */
export function amendAll(action, filter) {
  const parts = Object.entries(filter).map(([name, value]) => `${name} ${value}`);
  return button(`${verb(action)} all`, parts.join(", "), async () => {
    /** @type {BulkMatches} */
    const found = await request("POST", withQuery(`bulk/${action}`, { ...filter, dry_run: "true", list: "true" }));
    if (!found.count) return "no job matches any more";
    const body = [
      h("ul", null, parts.map((part) => h("li", null, part))),
      found.ids.length < found.count && h("p", null, `${count(found.count, "job")} match. Repeat this for the rest.`),
      action === "delete" && h("p", null, "This cannot be undone."),
    ];
    const confirm = `${verb(action)} ${count(found.ids.length, "job")}`;
    if (!(await ask({ title: `${confirm}?`, body, confirm, danger: action !== "retry" }))) return null;
    /** @type {BulkOutcome} */
    const changed = await request("POST", withQuery(`bulk/${action}`, filter), { ids: found.ids });
    const held = changed.unique_key_held;
    const why = held === 1 ? "another job holds its unique key" : "other jobs hold their unique keys";
    if (held) note("warn", `${count(held, "job")} not retried, because ${why}`);
    return `${count(changed.count, "job")} ${PAST[action]}`;
  }, action === "retry");
}
