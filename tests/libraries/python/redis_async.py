# package: redis==8.2.1
# work: with `redis.asyncio`, a blocking pop that another task's push ends
# plugin: network
# result: "done"
# server: redis GET {id} -> done
import asyncio
import os

import redis.asyncio as redis

cache = redis.from_url(os.environ["REDIS_URL"], decode_responses=True)


async def run(job):
    queue = f"{job['id']}:queue"
    (_, value), _ = await asyncio.gather(cache.blpop([queue], timeout=30), cache.rpush(queue, "done"))
    await cache.set(job["id"], value)
    return value
