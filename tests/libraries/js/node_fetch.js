// package: node-fetch@3.3.2
// work: POST JSON over HTTPS through a redirect, with a gzip reply
// plugin: http
// result: {"id": "{id}"}
// server: web {id} -> POST /redirect, POST /echo
import fetch from "node-fetch";

export async function run(job) {
  const response = await fetch(`${process.env.API_URL}/redirect`, { method: "POST", body: JSON.stringify(job) });
  return (await response.json()).body;
}
