// Top-level code that needs its grants, as real handlers have it. js.rs runs it.

import { driver, first, label } from "optional";

interface Order {
  id: number;
}

const key = process.env.KEY;
if (!key) throw new Error("KEY is not set");
const response = await fetch(`${process.env.API}/start`);
if (!response.ok) throw new Error(`the server answered ${response.status}`);
let jobs = 0;

export const started = () => [key, ++jobs, first, label, driver];

export function typed(ctx: unknown, order: Order): never {
  throw new TypeError(`there is no order ${order.id}`);
}
