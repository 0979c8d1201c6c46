import asyncio
import uuid
from contextlib import ExitStack

import pytest
from support.blocking import Blocking
from support.process import free_port
from support.proxy import Proxy

from thallo.client import AsyncClient, Client
from thallo.testing import FakeAsyncClient, FakeClient

CONFIG = """
[partition.default]
backoff = { initial = "1h", max = "1h" }

[schedule.nightly]
cron = "0 3 1 1 *"
job = { task = "probe.main" }
"""


@pytest.fixture(scope="session")
def nodes(start_shared_node):
    """Gives the one node on a kind of store that the tests share."""
    started = {}

    def get(store):
        if store not in started:
            plugins = {"math": "math", "probe": "probe-wasip2"}
            started[store] = start_shared_node(CONFIG, plugins=plugins, store=store, token="the-token-of-the-tests")
        return started[store]

    return get


@pytest.fixture
def node(request, nodes):
    """On SQLite, or on each kind of store for a test that uses the fixture `store`."""
    return nodes(request.getfixturevalue("store") if "store" in request.fixturenames else "sqlite")


@pytest.fixture(params=["sync", "async"])
def connect(request):
    """Makes clients of each kind in turn. `classes` puts others in the place of the real ones."""
    with asyncio.Runner() as runner, ExitStack() as clients:

        def make(url, classes=(Client, AsyncClient), **settings):
            client = classes[request.param == "async"](url, **settings)
            return clients.enter_context(Blocking(runner, client) if request.param == "async" else client)

        yield make


@pytest.fixture
def client(connect, node):
    return connect(node.url, token=node.token, timeout=60)


@pytest.fixture
def fake(connect):
    return connect(None, classes=(FakeClient, FakeAsyncClient))


@pytest.fixture(params=["fake", "client"])
def either(request, connect):
    return request.getfixturevalue(request.param)


@pytest.fixture
def proxy(node):
    with Proxy(node.url) as proxy:
        yield proxy


@pytest.fixture
def proxied(connect, node, proxy):
    return connect(proxy.url, token=node.token, timeout=60, retry_for=60)


@pytest.fixture
def closed_url():
    """A loopback port on which nothing listens."""
    return f"http://127.0.0.1:{free_port()}"


@pytest.fixture
def name():
    """For a queue, a group or a key of this test's own. No partition serves such a queue, so its jobs stay ready."""
    return uuid.uuid4().hex
