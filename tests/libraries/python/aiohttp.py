# package: aiohttp==3.14.5
# work: POST JSON over HTTPS, and overlap three requests
# plugin: network
# result: [{"id": "{id}"}, [3, 3, 3]]
# server: web {id} -> POST /echo, GET /meet, GET /meet, GET /meet
import asyncio
import os

import aiohttp


async def run(job):
    async with aiohttp.ClientSession(os.environ["API_URL"], raise_for_status=True) as session:

        async def meet():
            async with session.get("/meet", params={"id": job["id"], "n": 3}) as response:
                return (await response.json())["met"]

        async with session.post("/echo", json=job) as response:
            body = (await response.json())["body"]
        return [body, await asyncio.gather(meet(), meet(), meet())]
