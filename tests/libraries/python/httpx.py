# package: httpx==0.29.0
# work: POST a form over HTTPS, and time out on a slow reply
# plugin: network
# result: {"body": {"id": "{id}"}, "slow": "ReadTimeout"}
# server: web {id} -> POST /echo
import os

import httpx

client = httpx.Client(base_url=os.environ["API_URL"], timeout=60)


def run(job):
    try:
        slow = client.get("/slow", params={"ms": 5000}, timeout=httpx.Timeout(60, read=0.2)).text
    except httpx.TimeoutException as error:
        slow = type(error).__name__
    return {"body": client.post("/echo", data={"id": job["id"]}).raise_for_status().json()["body"], "slow": slow}
