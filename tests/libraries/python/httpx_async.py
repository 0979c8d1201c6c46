# package: httpx==0.29.0
# work: three requests that overlap, with `AsyncClient` and `asyncio.gather`
# plugin: network
# result: [3, 3, 3]
# server: web {id} -> GET /meet, GET /meet, GET /meet
import asyncio
import os

import httpx

client = httpx.AsyncClient(base_url=os.environ["API_URL"], timeout=60)


async def run(job):
    responses = await asyncio.gather(*(client.get("/meet", params={"id": job["id"], "n": 3}) for _ in range(3)))
    return [response.raise_for_status().json()["met"] for response in responses]
