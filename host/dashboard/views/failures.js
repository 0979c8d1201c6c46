// Dead, retrying and parked jobs, grouped by their errors.

import { amendAll } from "../actions.js";
import { errorsOf, request, total } from "../api.js";
import { h } from "../dom.js";
import { ofCause } from "../findings.js";
import { number } from "../format.js";
import { card, empty, findingList, heading } from "../parts.js";

/** @type {View} */
export async function failures(status) {
  /** @type {{plugins: PluginStatus[]}} */
  const { plugins } = await request("GET", "plugins");
  /**
   * @param {"dead" | "retrying" | "parked"} state
   * @param {string} title
   */
  const section = async (state, title) => {
    const { errors, next } = await errorsOf(status, state);
    const rows = errors.map((cause) => {
      const finding = ofCause(cause, state, Boolean(next), status, plugins);
      const discard = amendAll(state === "dead" ? "delete" : "cancel", { state, task: cause.task, cause: cause.cause });
      return { ...finding, actions: [discard, finding.actions] };
    });
    const counted = errors.reduce((sum, cause) => sum + cause.count, 0);
    const remark = `Grouped here are ${number(counted)} of ${number(total(status, state))} jobs. A button acts on all that match.`;
    const all = rows.length > 1 && state !== "parked" && amendAll("retry", { state });
    return rows.length > 0 && card(title, [findingList(rows), next && h("p.remark", null, remark)], all);
  };
  const sections = await Promise.all([section("dead", "Dead"), section("retrying", "Waiting for a retry"), section("parked", "Parked")]);
  return [
    heading("Failures", "Jobs whose errors differ only in numbers and ids count as one."),
    sections[0] || card("Dead", empty("No job is dead", "A job that fails for good stays here until you retry or delete it.")),
    sections.slice(1),
  ];
}
