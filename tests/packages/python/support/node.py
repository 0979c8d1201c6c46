"""A real node in a folder of its own, on a free loopback port."""

import json
import os
import re
import shutil
import signal
import ssl
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import httpx

from .process import daemon

ROOT = Path(__file__).resolve().parents[4]
BINARY = Path(os.environ.get("THALLO_BINARY", ROOT / "target/debug/thallo")).resolve()
GUESTS = ROOT / "target/guests"
PATIENCE_SECONDS = 60


def wait_for(condition, what="the condition"):
    """Calls `condition` until it gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


class Node:
    """Runs from `start` to `stop`, or for the length of a `with` block.

    `config` is text for thallo.toml, without the tables [store], [http] and [loader], which come from the arguments.
    `plugins` lists files, or names in target/guests. A dictionary also renames them: {"probe": "probe-wasip2"}.
    With `certificates`, from `support.certificates.certify`, it serves HTTPS.
    """

    def __init__(self, folder, config="", *, plugins=(), store=None, token=None, certificates=None):
        self.folder, self.token, self.certificates, self.url = Path(folder), token, certificates, None
        self.store = store or {"url": f"sqlite:{self.folder / 'thallo.db'}"}
        self._running = ExitStack()
        (self.folder / "plugins").mkdir(parents=True)
        named = plugins if isinstance(plugins, dict) else {Path(plugin).stem: plugin for plugin in plugins}
        for name, plugin in named.items():
            file = plugin if isinstance(plugin, Path) else GUESTS / f"{plugin}.wasm"
            shutil.copyfile(file, self.folder / "plugins" / f"{name}.wasm")
        tables = {
            "store": self.store,
            "http": {"listen": "127.0.0.1:0"} | ({"token": token} if token else {}),
            "loader": {"cache_dir": str(GUESTS / "cache"), "auto_rollback": False},
        }
        if certificates:
            tables["http.tls"] = {"cert": str(certificates.certificate), "key": str(certificates.key)}
        lines = [config]
        for table, keys in tables.items():
            lines += [f"[{table}]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
        (self.folder / "thallo.toml").write_text("\n".join(lines) + "\n")

    def start(self):
        """Returns once the plugins are loaded. After a `stop`, the node comes back on the same store and port."""
        command = [BINARY, "run", *(["--listen", self.url.partition("://")[2]] if self.url else [])]
        self._running.enter_context(daemon(command, self.folder, lambda log: " ready " in log, stop=signal.SIGKILL))
        self.url = re.search(r"the API are at (https?://[\d.:]+)", self.log())[1]
        headers = {"authorization": f"Bearer {self.token}"} if self.token else {}
        verify = ssl.create_default_context(cafile=self.certificates.authority) if self.certificates else True
        self.http = httpx.Client(
            base_url=self.url, headers=headers, verify=verify, timeout=PATIENCE_SECONDS + 5, trust_env=False
        )
        self._running.enter_context(self.http)
        wait_for(lambda: self.http.get("/readyz").is_success, "the node to be ready")
        return self

    def stop(self):
        """Kills it, as a crash does."""
        self._running.close()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def log(self):
        return (self.folder / "server.log").read_text(errors="replace")

    def run(self, task, payload=None, **fields):
        """Enqueues a job, waits for its end, and gives it as the API shows it."""
        job = {"task": task, "payload": payload, **fields}
        response = self.http.post("/v1/jobs", params={"wait": f"{PATIENCE_SECONDS}s"}, json=job)
        assert response.status_code == 200, response.text
        return response.json()

    def command(self, *arguments):
        """What `thallo ARGUMENTS` prints in the node's folder."""
        command = [BINARY, *arguments]
        ran = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, check=False, timeout=PATIENCE_SECONDS
        )
        assert ran.returncode == 0, ran.stderr
        return ran.stdout
