// package: axios@1.23.0
// work: POST JSON over HTTPS through a redirect, overlap three requests, and catch a 404
// plugin: http
// result: {"body": {"id": "{id}", "name": "Zoë"}, "met": [3, 3, 3], "missing": 404}
// server: web {id} -> POST /redirect, POST /echo, GET /meet, GET /meet, GET /meet
import axios from "axios";

const api = axios.create({ baseURL: process.env.API_URL, timeout: 60_000 });

export async function run({ id }) {
  const { data } = await api.post("/redirect", { id, name: "Zoë" });
  const meetings = await Promise.all([1, 2, 3].map(() => api.get("/meet", { params: { id, n: 3 } })));
  const missing = await api.get("/missing").catch((error) => error.response.status);
  return { body: data.body, met: meetings.map((response) => response.data.met), missing };
}
