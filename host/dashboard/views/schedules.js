// The schedules that the cluster runs.

import { request } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { card, empty, heading, link, pill, table, time } from "../parts.js";

const EXAMPLE = '[schedule.nightly]\ncron = "30 2 * * *"\njob = { task = "reports.daily" }';

/** @type {View} */
export async function schedules(status) {
  /** @type {{schedules: Schedule[], next: string | null}} */
  const { schedules: all, next } = await request("GET", "schedules");
  const rows = table(all, (it) => it.name, [
    ["Schedule", (it) => [h("strong", null, it.name), " ", it.paused ? pill("warn", "paused") : !it.active && pill("warn", "no node runs it")]],
    ["When", (it) => [h("code", null, it.cron), h("small", null, it.zone)]],
    ["Job", ({ task, queue }) => [link("jobs", { task, queue }, task), h("small", null, `in ${queue}`)]],
    ["Next run", (it) => time(it.next_run, status) ?? "never"],
    ["Last run", ({ last_run: last }) => (last ? link("job", { id: last.job }, time(last.enqueued_at, status)) : "never")],
    ["Skipped", (it) => number(it.skipped), "number"],
  ]);
  return [
    heading("Schedules", "The leader runs those that it has, and other nodes run the rest."),
    card("Schedules", all.length ? rows : empty("There are no schedules", "Add one to thallo.toml, and send the node SIGHUP:", EXAMPLE)),
    next !== null && h("p.remark", null, `These are the first ${number(all.length)}. The command "thallo schedule list" shows all.`),
  ];
}
