# package: urllib3==2.8.1
# work: stream a reply from a pool, over HTTPS
# plugin: network
# result: {"id": "{id}"}
# server: web {id} -> PUT /echo
import json
import os

import urllib3

pool = urllib3.PoolManager(retries=False)


def run(job):
    response = pool.request("PUT", f"{os.environ['API_URL']}/echo", json=job, preload_content=False)
    return json.loads(b"".join(response.stream(16)))["body"]
