// package: decimal.js@10.6.0
// work: compute interest without rounding errors
// plugin: utilities
// result: "1628.89"
import Decimal from "decimal.js";

export function run() {
  return new Decimal("1.05").pow(10).times(1000).toFixed(2);
}
