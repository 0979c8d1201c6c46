// What is wrong, how the cluster has been doing, and its queues.

import { request, total, withQuery } from "../api.js";
import { charts } from "../charts.js";
import { h } from "../dom.js";
import { findings } from "../findings.js";
import { count, number } from "../format.js";
import { card, findingList, heading } from "../parts.js";
import { queueTable } from "./queues.js";

const SPANS = ["5m", "1h", "6h"];

/** @type {View} */
export async function overview(status, query) {
  const span = SPANS.find((known) => known === query.get("span")) ?? SPANS[0];
  /** @type {[Chart, {plugins: PluginStatus[]}]} */
  const [chart, { plugins }] = await Promise.all([request("GET", withQuery("history", { span })), request("GET", "plugins")]);
  const found = await findings(status, plugins, chart.points);
  const problems = found.filter(({ tone }) => tone !== "info");
  const verdict = problems.length ? `${count(problems.length, "thing")} need${problems.length === 1 ? "s" : ""} attention` : "All is well";
  const summary = [
    count(status.nodes.length, "node") + (status.leader ? `, led by ${status.leader}` : ""),
    `${number(total(status, "running"))} running`,
    `${number(total(status, "ready"))} ready`,
  ];
  const spans = SPANS.map((name) => h("a", { href: `#/?span=${name}`, "aria-current": name === span && "true" }, name));
  return [
    heading(h(`span.verdict.${problems[0]?.tone ?? "good"}`, null, verdict), summary.join(" · ")),
    found.length > 0 && h("section.card", { "data-key": "findings", "aria-label": "Findings" }, findingList(found)),
    h("div.between", { "data-key": "spans" }, h("h2", null, "Whole cluster"), h("nav.choice", { "aria-label": "Time shown" }, spans)),
    charts(chart),
    card("Queues", queueTable(status)),
  ];
}
