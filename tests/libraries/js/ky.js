// package: ky@1.14.3
// work: POST JSON over HTTPS
// plugin: http
// result: {"id": "{id}"}
// server: web {id} -> POST /echo
import ky from "ky";

export async function run(job) {
  return (await ky.post(`${process.env.API_URL}/echo`, { json: job, timeout: 60_000 }).json()).body;
}
