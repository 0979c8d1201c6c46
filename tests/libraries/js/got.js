// package: got@14.6.6
// work: POST JSON over HTTPS, with a gzip reply
// plugin: http
// result: {"id": "{id}"}
// server: web {id} -> POST /echo
import got from "got";

export async function run(job) {
  return (await got.post(`${process.env.API_URL}/echo`, { json: job, timeout: { request: 60_000 } }).json()).body;
}
