// package: undici@7.30.5
// work: POST JSON over HTTPS
// result: {"id": "{id}"}
// server: web {id} -> POST /echo
import { Client } from "undici";

const client = new Client(process.env.API_URL);

export async function run(job) {
  const { body } = await client.request({ path: "/echo", method: "POST", body: JSON.stringify(job) });
  return (await body.json()).body;
}
