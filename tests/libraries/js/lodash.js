// package: lodash@4.18.1
// work: group and sum records, and fill a template
// plugin: utilities
// result: [{"a": 3, "b": 5}, "Hello, Ada"]
import _ from "lodash";

export function run() {
  const sales = [{ shop: "a", total: 1 }, { shop: "a", total: 2 }, { shop: "b", total: 5 }];
  const totals = _.mapValues(_.groupBy(_.cloneDeep(sales), "shop"), (rows) => _.sumBy(rows, "total"));
  return [totals, _.template("Hello, <%= name %>")({ name: "Ada" })];
}
