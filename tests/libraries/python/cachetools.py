# package: cachetools==8.0.5
# work: cache a function's results for a time
# plugin: computing
# result: [1, 1]
from cachetools.func import ttl_cache


@ttl_cache(ttl=600)
def shout(text):
    return text.upper()


def run(job):
    shout.cache_clear()
    shout(job["id"])
    shout(job["id"])
    return [shout.cache_info().hits, shout.cache_info().misses]
