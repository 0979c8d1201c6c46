"""Holds the three fake hosts to a real node: on each of them, every case must end as it says."""

import json
import subprocess
import sys
import threading
from base64 import b64encode
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from cases import ECHOED_HEADERS, SECRETS, all_cases, redirects
from support import ROOT, wait_for
from support.certificates import certify
from support.databases import postgres
from support.process import server_folder
from support.redis_server import redis_server
from workflow_cases import ON_POSTGRES

HERE = Path(__file__).parent
NAMES = list(all_cases("", ""))
FAKE_HOSTS = {
    "rust": [ROOT / "target/debug/examples/rust_fake_host"],
    "python": [sys.executable, HERE / "fake_host.py"],
    "javascript": ["node", HERE / "fake-host.js"],
}

# One job runs at a time, as on a fake host. Each fake host has the same grants.
CONFIG = """
[partition.default]
queues = ["default", "second"]
concurrency = 1

[task."script.run_batch"]
batch = {{ size = 4, wait = "1s" }}

[plugin.script]
enqueue = ["other.*", "absent.run"]
env = {{ KEY = "granted" }}
http = {origins}
sql = {{ main = "sqlite:{database}" }}
redis = {{ cache = "{redis}" }}
secrets.API_KEY = {{ value = "{API_KEY}", http = {origins} }}
secrets.PHRASE = {{ value = "{PHRASE}", http = {origins} }}
secrets.BINARY = {{ value = "{BINARY}", encoding = "base64" }}
"""


class Echo(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        headers = {name: self.headers[name] for name in ECHOED_HEADERS if name in self.headers}
        path, mark, query = self.path.partition("?")
        status, location = self.server.redirects.get(path[1:], (200, None))
        seen = {"method": self.command, "headers": headers, "body": body} | ({"query": query} if query else {})
        self.send_response(status)
        if location:
            self.send_header("location", location + mark + query)
        self.end_headers()
        self.wfile.write(json.dumps(None if location else seen).encode())

    do_GET = do_POST = answer


@contextmanager
def echo_server(routes):
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.redirects = routes
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def origins():
    with echo_server({}) as other, echo_server(redirects(other)) as origin:
        yield [origin, other]


@pytest.fixture(scope="module")
def node(start_shared_node, store, origins, tmp_path_factory):
    database = tmp_path_factory.mktemp("database") / "main.db"
    secrets = {name: (b64encode(key) if name == "BINARY" else key).decode() for name, key in SECRETS.items()}
    with ExitStack() as servers:
        config = CONFIG.format(
            origins=json.dumps(origins), database=database, redis=servers.enter_context(redis_server()), **secrets
        )
        yield start_shared_node(config, plugins={"script": "script", "other": "script"}, store=store)


@pytest.fixture(scope="module")
def node_with_postgres(start_shared_node, store):
    """Its database `main` is a PostgreSQL, which `once` needs."""
    with server_folder() as folder, postgres(certify(folder)) as server:
        config = f'[plugin.script]\nsql = {{ main = "{server.sql}" }}\n'
        node = start_shared_node(config, plugins=["script"], store=store)
        yield node
        node.stop()


@pytest.fixture(scope="module", params=FAKE_HOSTS)
def fake_jobs(request, origins):
    """The jobs of each case, after a fake host has run it."""
    payloads = {name: [job.payload for job in jobs] for name, jobs in (all_cases(*origins) | ON_POSTGRES).items()}
    given = {"cases": payloads, "redirects": redirects(origins[1]), "echoed_headers": ECHOED_HEADERS}
    given["secrets"] = {name: list(key) for name, key in SECRETS.items()}
    command = FAKE_HOSTS[request.param]
    return json.loads(
        subprocess.run(command, input=json.dumps(given).encode(), stdout=subprocess.PIPE, check=True).stdout
    )


def by_label(jobs):
    seen = {job["payload"]["label"]: {name: job.get(name) for name in ("state", "attempt", "result")} for job in jobs}
    assert len(seen) == len(jobs), "a job was stored twice"
    return seen


def expected(jobs):
    return {label: outcome for job in jobs for label, outcome in job.expected().items()}


def states(node):
    return {job["id"]: job["state"] for job in node.http.get("/v1/jobs", params={"limit": 1000}).json()["jobs"]}


def has_settled(node):
    # The list is read one state after another, so it can miss a job that moves. Two equal readings cannot.
    now = states(node)
    return set(now.values()) <= {"succeeded", "dead", "parked", "cancelled"} and now == states(node)


def run_on(node, jobs):
    """Runs each job to its end, and gives what became of all that were stored meanwhile."""
    earlier = states(node)
    for count, job in enumerate(jobs, 1):
        node.run("script.run", job.payload)
        # A follow-up for another queue is in no list until it has arrived there.
        total = len(earlier) + len(expected(jobs[:count]))
        wait_for(lambda total=total: len(states(node)) >= total, "the follow-ups to be stored")
        wait_for(lambda: has_settled(node), "the follow-ups to end")
    return by_label([node.http.get(f"/v1/jobs/{id}").json() for id in states(node).keys() - earlier])


@pytest.mark.parametrize("name", NAMES)
def test_a_real_node(name, node, origins):
    jobs = all_cases(*origins)[name]
    assert run_on(node, jobs) == expected(jobs)


@pytest.mark.parametrize("name", ON_POSTGRES)
def test_a_real_node_with_postgres(name, node_with_postgres):
    assert run_on(node_with_postgres, ON_POSTGRES[name]) == expected(ON_POSTGRES[name])


@pytest.mark.parametrize("name", [*NAMES, *ON_POSTGRES])
def test_a_fake_host(name, fake_jobs, origins):
    assert by_label(fake_jobs[name]) == expected((all_cases(*origins) | ON_POSTGRES)[name])
