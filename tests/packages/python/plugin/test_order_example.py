"""plugins/order: its own tests, its types, and its orders on a real node with PostgreSQL."""

import shutil
import subprocess
import sys

import pytest
from support import ROOT, wait_for
from support.plugins import build_plugin
from support.type_check import type_errors

from thallo.client import Client

ORDER = {"customer": "ada", "cents": 4000, "items": ["kettle", "teapot"], "address": "1 Mill Lane"}
BOOKS = """
SELECT (SELECT cents FROM accounts), (SELECT sum(available) FROM stock), (SELECT count(*) FROM parcels)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    made_by_a_build = shutil.ignore_patterns(".thallo", "*.wasm", "order_tasks.py")
    return shutil.copytree(ROOT / "plugins/order", tmp_path_factory.mktemp("example") / "order", ignore=made_by_a_build)


@pytest.fixture(scope="module")
def node(project, database, start_shared_node):
    node = start_shared_node(f'[plugin.order]\nsql = {{ main = "{database.sql}" }}\n', plugins=[build_plugin(project)])
    yield node
    node.stop()


@pytest.fixture
def client(node, project, database):
    database.ask("DROP TABLE IF EXISTS accounts, stock, parcels;" + (project / "schema.sql").read_text())
    with Client(node.url, timeout=60) as client:
        yield client


def place(client, **changes):
    handle = client.enqueue("order.place", ORDER | changes)
    wait_for(lambda: client.job(handle.id).state == "waiting", "the order to wait for its approval")
    return handle


def test_its_own_tests_pass(project):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-W", "error"]
    output = subprocess.run(command, cwd=project, capture_output=True, text=True, check=False).stdout
    assert "= 6 passed in" in output, output


def test_it_passes_a_strict_type_check(project):
    assert type_errors(project, "plugin.py", "test_plugin.py") == {}


def test_an_order_outlasts_its_node_and_is_charged_once(client, node, database):
    order = place(client)
    node.stop()
    node.start()
    node.command("job", "signal", order.id, "approval")
    assert order.result(60) == {"status": "shipped", "parcel": 1}
    assert database.ask(BOOKS).split() == ["6000", "8", "1"]


@pytest.mark.parametrize(
    ("changes", "approval", "reason"),
    [
        ({}, False, "it was rejected"),
        ({"items": ["kettle", "samovar"]}, True, "samovar is out of stock"),
        ({"address": ""}, True, "the order has no address"),
    ],
)
def test_an_order_that_cannot_go_on_is_undone(client, database, changes, approval, reason):
    order = place(client, **changes)
    assert database.ask(BOOKS).split() == ["6000", "10", "0"]
    order.signal("approval", approval)
    assert order.result(60) == {"status": "refunded", "reason": reason}
    assert database.ask(BOOKS).split() == ["10000", "10", "0"]
