// package: p-limit@7.3.3
// work: make four requests, two at a time
// plugin: utilities
// result: [2, 2, 2, 2]
// server: web {id} -> GET /meet, GET /meet, GET /meet, GET /meet
import pLimit from "p-limit";

export function run({ id }) {
  const meet = async () => (await (await fetch(`${process.env.API_URL}/meet?id=${id}&n=2`)).json()).met;
  return pLimit(2).map([1, 2, 3, 4], meet);
}
