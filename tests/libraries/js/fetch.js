// package: fetch
// work: POST through a redirect, overlap three requests, and abort a slow one
// plugin: standard
// result: {"body": {"id": "{id}"}, "met": [3, 3, 3], "slow": "TimeoutError"}
// server: web {id} -> POST /redirect, POST /echo, GET /meet, GET /meet, GET /meet
const call = (path, options) => fetch(process.env.API_URL + path, options).then((response) => response.json());

export async function run({ id }) {
  const { body } = await call("/redirect", { method: "POST", body: new URLSearchParams({ id }) });
  const meetings = await Promise.all([1, 2, 3].map(() => call(`/meet?id=${id}&n=3`)));
  const slow = await call("/slow?ms=5000", { signal: AbortSignal.timeout(100) }).catch((error) => error.name);
  return { body, met: meetings.map(({ met }) => met), slow };
}
