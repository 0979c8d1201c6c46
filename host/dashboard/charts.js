// The four charts. They share a time axis, so pointing at one reads all of them at that moment.

import { h, show } from "./dom.js";
import { clock, compact, duration } from "./format.js";

const [WIDTH, HEIGHT] = [600, 100];
/** The axis grows with the history, but starts no shorter than this. */
const SHORTEST_MS = 30_000;

/**
 * The first series gives the chart's figure.
 * @typedef {{title: string, unit: string, format: (value: number) => string, series: [Measure, string, Tone][]}} Plan
 * @type {Plan[]}
 */
const PLANS = [
  { title: "Throughput", unit: "jobs/s", format: compact, series: [["succeeded", "succeeded", "good"]] },
  { title: "Failures", unit: "a second", format: compact, series: [["failed", "will retry", "warn"], ["dead", "dead", "bad"]] },
  { title: "Backlog", unit: "jobs", format: compact, series: [["ready", "ready", "info"], ["retrying", "retrying", "warn"]] },
  { title: "Latency", unit: "95th percentile", format: duration, series: [["wait_p95", "wait", "info"], ["run_p95", "run", "good"]] },
];

/** @type {number | null} How far across the pointer is, from 0 to 1. */
let pointer = null;

/**
 * @param {Chart} chart
 * @returns {Element}
 */
export function charts(chart) {
  /** @param {PointerEvent} event */
  const point = (event) => {
    const box = event.type === "pointermove" && event.target instanceof Element && event.target.closest("svg")?.getBoundingClientRect();
    pointer = box ? (event.clientX - box.left) / box.width : null;
    show(/** @type {Element} */ (event.currentTarget), PLANS.map((plan) => figure(plan, chart)));
  };
  return h("div.charts", { "data-key": "charts", onpointermove: point, onpointerleave: point }, PLANS.map((plan) => figure(plan, chart)));
}

/**
 * @param {Plan} plan
 * @param {Chart} chart
 */
function figure({ title, unit, format, series }, { now, points }) {
  const end = Date.parse(points.at(-1)?.at ?? now);
  const start = Math.min(Date.parse(points[0]?.at ?? now), end - SHORTEST_MS);
  /** @param {Point} point */
  const across = (point) => (Date.parse(point.at) - start) / (end - start);
  const wanted = pointer ?? 1;
  const read = points.toSorted((a, b) => Math.abs(across(a) - wanted) - Math.abs(across(b) - wanted)).at(0);
  const top = ceiling(Math.max(0, ...series.flatMap(([measure]) => points.map((point) => point[measure] ?? 0))));

  const legend = series.map(([measure, label, tone]) => {
    const value = read?.[measure];
    return h(`div.${tone}`, null, h("dt", null, label), h("dd", null, value == null ? "–" : format(value)));
  });
  const shapes = series.map(([measure, , tone]) =>
    stretches(points, measure).map((stretch) => {
      const xs = stretch.map((point) => (across(point) * WIDTH).toFixed(1));
      const line = `M${stretch.map((point, i) => `${xs[i]},${(HEIGHT * (1 - (point[measure] ?? 0) / top)).toFixed(1)}`).join("L")}h0`;
      return [h(`path.area.${tone}`, { d: `${line}V${HEIGHT}H${xs[0]}z` }), h(`path.line.${tone}`, { d: line })];
    }));
  const grid = [0, HEIGHT / 2, HEIGHT].map((y) => h("line.grid", { x1: 0, x2: WIDTH, y1: y, y2: y }));
  const x = read && across(read) * WIDTH;
  const cursor = pointer !== null && read && h("line.cursor", { x1: x, x2: x, y1: 0, y2: HEIGHT });
  const label = `${title} from ${clock(start)} to ${clock(end)}, on a scale up to ${format(top)}`;
  return h("figure.card", null,
    h("figcaption", null, h("h2", null, title), h("small", null, cursor ? `at ${clock(read.at)}` : unit)),
    h("dl.legend", null, legend),
    h("small.top", null, format(top)),
    h("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": label }, grid, shapes, cursor),
    h("div.axis", null, h("small", null, clock(start)), h("small", null, clock(end))));
}

/**
 * The runs of points between gaps. A gap is a time with no value, or with no sample at all.
 * @param {Point[]} points
 * @param {Measure} measure
 */
function stretches(points, measure) {
  /** @type {Point[][]} */
  const all = [];
  points.forEach((point, index) => {
    if (point[measure] == null) return;
    const before = points[index - 1];
    const joined = before?.[measure] != null && Date.parse(point.at) - Date.parse(before.at) < point.seconds * 1000 + 1000;
    if (joined) all[all.length - 1].push(point);
    else all.push([point]);
  });
  return all;
}

/** @param {number} highest */
function ceiling(highest) {
  const power = 10 ** Math.floor(Math.log10(highest || 1));
  return power * ([1, 2, 3, 5].find((step) => step * power >= highest) ?? 10);
}
