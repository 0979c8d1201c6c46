"""Runs a case without Thallo, which shows that the case itself is right."""

import json
import os
import subprocess
import threading
from pathlib import Path

from .cases import Case
from .outcome import JobFailed, Outcome, Reply, run_twice
from .servers import Servers

TIMEOUT_SECONDS = 240
# A driver starts each reply with this, since the case may print too.
REPLY = "reply: "


def run(case: Case, driver: list[str | Path], folder: Path, servers: Servers) -> Outcome:
    # None of the user's own keys, endpoints or proxies may reach a library.
    env = servers.env | {"PATH": os.environ["PATH"], "HOME": str(folder), "TZ": "UTC", "LC_ALL": "C.UTF-8"}
    env |= dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"], str(servers.authority))
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        driver, cwd=folder, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True
    )

    def run_job(job_id: str) -> Reply:
        assert process.stdin and process.stdout
        print(json.dumps({"id": job_id}), file=process.stdin, flush=True)
        printed = ""
        for line in process.stdout:
            if line.startswith(REPLY):
                reply = json.loads(line.removeprefix(REPLY))
                if "error" in reply:
                    raise JobFailed(reply["error"])
                return Reply(reply.get("value"), reply["jobs"])
            printed += line
        raise JobFailed(f"the process ended: {printed}")

    timeout = threading.Timer(TIMEOUT_SECONDS, process.kill)
    timeout.start()
    try:
        return run_twice(case, run_job, servers)
    finally:
        timeout.cancel()
        process.kill()
        process.wait()
