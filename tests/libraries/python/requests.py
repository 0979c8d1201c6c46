# package: requests==2.34.2
# work: POST JSON over HTTPS from a session, through a redirect, with a gzip reply
# plugin: network
# result: {"body": {"id": "{id}", "name": "Zoë"}, "redirects": [307], "missing": 404}
# server: web {id} -> POST /redirect, POST /echo
import os

import requests
from requests.adapters import HTTPAdapter, Retry

API = os.environ["API_URL"]
session = requests.Session()
session.mount("https://", HTTPAdapter(max_retries=Retry(total=2)))


def run(job):
    response = session.post(f"{API}/redirect", json={"id": job["id"], "name": "Zoë"}, timeout=60)
    response.raise_for_status()
    redirects = [each.status_code for each in response.history]
    missing = requests.get(f"{API}/missing", timeout=60).status_code
    return {"body": response.json()["body"], "redirects": redirects, "missing": missing}
