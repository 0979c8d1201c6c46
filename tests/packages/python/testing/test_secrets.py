"""One plugin that uses a secret does the same on the fake host and, once it is built, on a real node."""

import hmac
import os
import re
import runpy
import subprocess
import sys
from base64 import b64encode

import pytest
from support import BINARY, GUESTS, ROOT
from support.proxy import Proxy

from thallo.testing import HttpReply, TestJob, TestNode

KEY = "the/key"
PLUGIN = """
import os
import urllib.request
from base64 import b64encode

from thallo import Context, task


@task
def sign(ctx: Context) -> list[str]:
    data = "déjà".encode()
    return [ctx.hmac("KEY", "sha256", it).hex() for it in ("déjà", data, bytearray(data), memoryview(b"a" + data)[1:])]


@task
def sign_a_number(ctx: Context) -> None:
    ctx.hmac("KEY", "sha256", 7)


@task
def send(ctx: Context, request: dict) -> bool:
    key = os.environ["KEY"]
    headers = {"authorization": "basic " + b64encode(f"ada:{key}".encode()).decode(), "x-key": key}
    body = key.encode() if request["in_body"] else b"hello"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(urllib.request.Request(f"{request['url']}/?k={key}", body, headers)).close()
    return key == ctx.env("KEY") and key.startswith("thallo_secret_")
"""


class OnFakeHost:
    url = "https://api.example.com"

    def __init__(self, project):
        self._tasks, self.requests = runpy.run_path(str(project / "plugin.py")), []
        self._node = TestNode().secret("KEY", KEY).http(lambda request: HttpReply())

    def run(self, task, payload=None):
        report = self._node.run(TestJob(payload), self._tasks[task])
        self.requests = [(it.url.removeprefix(self.url), it.headers) for it in report.requests]
        return report.error or report.result


class OnNode:
    def __init__(self, project, server, start_node):
        # The build compiles the plugin to check it. With the nodes' cache, the node need not compile it again.
        (project / "thallo.toml").write_text(f'[loader]\ncache_dir = "{GUESTS / "cache"}"\n')
        subprocess.run(
            [BINARY, "plugin", "build"], cwd=project, env=os.environ | {"VIRTUAL_ENV": sys.prefix}, check=True
        )
        self._server, self.url, self.requests = server, server.url, []
        grants = f'http = ["{self.url}"]\nsecrets.KEY = {{ value = "{KEY}", http = ["{self.url}"] }}'
        self.node = start_node(f"[plugin.signer]\n{grants}", plugins=[project / "signer.wasm"])

    def run(self, task, payload=None):
        self._server.requests.clear()
        job = self.node.run(f"signer.{task}", payload, max_attempts=1)
        self.requests = [(it.path, it.headers) for it in self._server.requests]
        return job["error"] or job["result"]


@pytest.fixture(scope="module", params=["fake", "real"])
def host(request, tmp_path_factory, start_shared_node):
    project = tmp_path_factory.mktemp("secrets") / "signer"
    subprocess.run([BINARY, "plugin", "new", "signer", "--lang", "python"], cwd=project.parent, check=True)
    (project / "plugin.py").write_text(PLUGIN)
    if request.param == "fake":
        yield OnFakeHost(project)
        return
    with Proxy() as server:
        server.script = lambda _: (200, b"", {})
        yield (host := OnNode(project, server, start_shared_node))
        host.node.stop()


def test_text_and_each_kind_of_bytes_are_signed(host):
    assert host.run("sign") == [hmac.digest(KEY.encode(), "déjà".encode(), "sha256").hex()] * 4
    assert host.run("sign_a_number").startswith("Invalid: data to sign")


def test_a_librarys_request_carries_the_secret(host):
    assert host.run("send", {"url": host.url, "in_body": False}) is True
    [(target, headers)] = host.requests
    basic = f"Basic {b64encode(f'ada:{KEY}'.encode()).decode()}"
    assert (target, headers["x-key"], headers["authorization"]) == ("/?k=the%2Fkey", KEY, basic)


def test_the_jobs_error_says_why_a_librarys_request_was_denied(host):
    error = host.run("send", {"url": host.url, "in_body": True})
    assert "the secret KEY is in a request's body" in error.partition("\n")[0]
    assert host.requests == []


def test_the_manuals_example_sends_its_key_and_a_signature(tmp_path):
    [code] = re.findall(r"(?ms)^```python notify.py\n(.*?)^```", (ROOT / "docs/reference/python.md").read_text())
    (tmp_path / "notify.py").write_text(code)
    node = TestNode().secret("API_KEY", KEY).secret("SIGNING_KEY", b"\xff").http(lambda request: HttpReply())
    [request] = node.run(TestJob("hello"), runpy.run_path(str(tmp_path / "notify.py"))["notify"]).requests
    signature = hmac.digest(b"\xff", request.body, "sha256").hex()
    assert request.headers == {"authorization": f"Bearer {KEY}", "x-signature": signature}
