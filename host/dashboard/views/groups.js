// The halted and the longest groups.

import { actionsOn, amend } from "../actions.js";
import { haltedGroups, scan } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { card, empty, errorExcerpt, heading, jobLink, link, state, table } from "../parts.js";

/** @type {View} */
export async function groups(status) {
  /** @type {[GroupList, GroupList]} */
  const [halted, longest] = await Promise.all([haltedGroups(status), scan("groups/longest")]);
  return [
    heading("Groups", "A group's jobs run one at a time, so they all wait for its first."),
    card("Halted", list(halted, empty("No group is halted", 'Under on_dead = "halt", a group waits until its dead job is retried or deleted.'))),
    card("Longest", list(longest, empty("No group has jobs waiting", "Jobs that share a group run in order:", "thallo enqueue mailer.send --group user-7"))),
  ];
}

/**
 * @param {GroupList} found
 * @param {Child} otherwise
 */
function list({ groups: rows, partial }, otherwise) {
  const remark = partial && h("p.remark", null, "There are too many jobs to look at them all, so groups may be missing here.");
  return [rows.length ? table(rows, ({ queue, group }) => JSON.stringify([queue, group]), [
    ["Group", ({ queue, group }) => [link("jobs", { queue, group }, h("strong", null, group)), h("small", null, `in ${queue}`)]],
    ["Jobs", ({ length, longer }) => `${number(length)}${longer ? "+" : ""}`, "number"],
    ["First job", ({ head }) => head && [head.task, h("br"), jobLink(head.id)]],
    ["State", ({ head }) => head && state(head.state)],
    ["Error", ({ head }) => errorExcerpt(head?.error), "wide"],
    ["Actions", ({ head }) => head?.error && actionsOn(head.state).toReversed().map((action) => amend(action, head.id)), "buttons"],
  ]) : otherwise, remark];
}
