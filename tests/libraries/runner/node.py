"""Runs a built plugin's cases as jobs on a real node."""

import json
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

from .cases import Case
from .outcome import JobFailed, Outcome, Reply, run_twice
from .servers import Servers
from .servers.process import daemon

# With one job at a time, a case's second job gets the instance that ran its first.
SETTINGS = """
[http]
listen = "off"

[partition.default]
concurrency = 1
max_attempts = 1
timeout = "2m"
"""
READY = "INFO ready"


def forget_user_settings() -> None:
    """Removes the variables that would point the binary at the user's own store and configuration."""
    for name in [name for name in os.environ if name.startswith("THALLO_")]:
        del os.environ[name]


def run_job(thallo: Path, site: Path, plugin: str, case: Case, job_id: str) -> Reply:
    job = [f"{plugin}.{case.name}", json.dumps({"id": job_id}), "--id", job_id]
    command: list[str | Path] = [thallo, "enqueue", *job, "--wait", "--wait-timeout", "3m"]
    ran = subprocess.run(command, cwd=site, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if ran.returncode != 0:
        raise JobFailed(ran.stderr.strip().replace(job_id, "ID"))
    result = json.loads(ran.stdout)
    return Reply(result, None) if case.language == "rust" else Reply(result.get("value"), result["jobs"])


def run(thallo: Path, plugin: Path, cases: list[Case], site: Path, servers: Servers) -> list[Outcome]:
    """Leaves the node's log and store in `site`, where `thallo job show` can be asked about a failure."""
    shutil.rmtree(site, ignore_errors=True)
    (site / "plugins").mkdir(parents=True)
    (site / "plugins" / plugin.name).hardlink_to(plugin)
    # Many libraries together can pass half of the default cap, and the node would then keep no instance.
    grants = servers.grants(plugin.stem, "1GiB") if len(cases) > 1 else servers.grants(plugin.stem)
    (site / "thallo.toml").write_text(f"{SETTINGS}\n{grants}")
    with daemon([thallo, "run"], site, lambda log: READY in log):
        return [run_twice(case, partial(run_job, thallo, site, plugin.stem, case), servers) for case in cases]
