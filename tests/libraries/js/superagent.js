// package: superagent@10.4.2
// work: POST a form over HTTPS
// plugin: http
// result: {"id": "{id}"}
// server: web {id} -> POST /echo
import superagent from "superagent";

export async function run(job) {
  return (await superagent.post(`${process.env.API_URL}/echo`).type("form").send(job)).body.body;
}
