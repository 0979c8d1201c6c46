// The engine's `performance`. Nothing observes it, so an observer is never called.

import { PerformanceEntry, PerformanceMark, PerformanceMeasure } from "unenv/node/internal/perf_hooks/performance";

import { unavailable } from "./internal/errors.js";

export class PerformanceObserver {
  /** @type {string[]} */
  static supportedEntryTypes = [];
  observe() {}
  disconnect() {}
  takeRecords() {
    return [];
  }
}

const webPerformance = performance;
export { webPerformance as performance, PerformanceEntry, PerformanceMark, PerformanceMeasure };
export const { createHistogram, monitorEventLoopDelay } = unavailable("perf_hooks", "use performance.now()");
export const constants = {};

export default {
  performance, PerformanceEntry, PerformanceMark, PerformanceMeasure, PerformanceObserver, createHistogram,
  monitorEventLoopDelay, constants,
};
