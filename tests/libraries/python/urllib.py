# package: urllib
# work: POST over HTTPS with `urlopen`, and catch a 404
# plugin: standard
# result: {"body": {"id": "{id}"}, "missing": 404}
# server: web {id} -> POST /echo
import json
import os
import urllib.error
import urllib.request


def run(job):
    api = os.environ["API_URL"]
    request = urllib.request.Request(f"{api}/echo", json.dumps(job).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=60) as response:
        body = json.load(response)["body"]
    try:
        urllib.request.urlopen(f"{api}/missing", timeout=60)
    except urllib.error.HTTPError as error:
        return {"body": body, "missing": error.code}
