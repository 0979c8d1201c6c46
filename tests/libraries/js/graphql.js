// package: graphql@16.16.0
// work: run a query against a schema
// plugin: data
// result: {"data": {"total": 5}}
import { buildSchema, graphql } from "graphql";

const schema = buildSchema("type Query { total(of: [Int!]!): Int }");

export function run() {
  const rootValue = { total: ({ of }) => of.reduce((sum, n) => sum + n) };
  return graphql({ schema, rootValue, source: "{ total(of: [2, 3]) }" });
}
