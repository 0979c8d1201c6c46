# package: redis==8.2.1
# work: a transaction from a pool, and a read over TLS
# plugin: network
# result: [[true, 42], "42"]
# server: redis GET {id} -> 42
import os

import redis

cache = redis.Redis.from_url(os.environ["REDIS_URL"])
secure = redis.Redis.from_url(os.environ["REDIS_TLS_URL"], decode_responses=True)


def run(job):
    replies = cache.pipeline().set(job["id"], 40, ex=3600).incrby(job["id"], 2).execute()
    return [replies, secure.get(job["id"])]
