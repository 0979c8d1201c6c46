// package: zod@4.6.7
// work: validate an order, and report a bad field
// plugin: data
// result: {"order": {"id": "{id}", "email": "ada@example.com", "count": 2}, "issues": ["email"]}
import { z } from "zod";

const Order = z.object({ id: z.string(), email: z.email(), count: z.coerce.number().int().positive() });

export function run({ id }) {
  const order = Order.parse({ id, email: "ada@example.com", count: "2" });
  const issues = Order.safeParse({ ...order, email: "ada" }).error?.issues.map((issue) => issue.path.join("."));
  return { order, issues };
}
