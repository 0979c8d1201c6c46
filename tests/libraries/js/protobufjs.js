// package: protobufjs@8.8.1
// work: parse a schema, and encode a message
// plugin: data
// result: "089601"
import protobuf from "protobufjs";

export function run() {
  const Order = protobuf.parse('syntax = "proto3"; message Order { int32 count = 1; }').root.lookupType("Order");
  return Buffer.from(Order.encode({ count: 150 }).finish()).toString("hex");
}
