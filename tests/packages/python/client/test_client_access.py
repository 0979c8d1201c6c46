"""A node that serves HTTPS with a private authority, and a token that may only enqueue some tasks."""

import asyncio
import sqlite3
import ssl
from contextlib import closing

import pytest
from support.certificates import certify

from thallo.client import AsyncClient, Conflict, NewJob, NotFound, Unauthorized, Unreachable

CONFIG = """
[partition.default]
source = {{ url = "sqlite:{outbox}" }}

[[http.tokens]]
name = "shop"
token = "the-token-of-the-shop"
allow = ["enqueue"]
tasks = ["math.*"]

[[http.tokens]]
name = "operator"
token = "the-token-of-the-operator"
allow = ["enqueue", "read", "steer"]

[[http.tokens]]
name = "viewer"
token = "the-token-of-the-viewer"
allow = ["read"]
"""


@pytest.fixture(scope="module")
def outbox(tmp_path_factory, nodes):
    path = tmp_path_factory.mktemp("outbox") / "shop.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(nodes("sqlite").command("outbox", "schema", "sqlite"))
    return path


@pytest.fixture(scope="module")
def node(start_shared_node, tmp_path_factory, outbox):
    certificates = certify(tmp_path_factory.mktemp("certificates"))
    node = start_shared_node(CONFIG.format(outbox=outbox), plugins=["math"], certificates=certificates)
    yield node
    node.stop()


def settings(node, holder):
    tls = ssl.create_default_context(cafile=node.certificates.authority)
    return {"token": f"the-token-of-the-{holder}", "tls": tls, "timeout": 60}


@pytest.fixture
def shop(connect, node):
    return connect(node.url, **settings(node, "shop"))


@pytest.fixture
def operator(connect, node):
    return connect(node.url, **settings(node, "operator"))


def test_a_private_authority_is_trusted_only_when_it_is_named(connect, node, monkeypatch):
    assert node.url.startswith("https://")
    with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        list(connect(node.url, token="the-token-of-the-viewer").schedules())
    monkeypatch.setenv("SSL_CERT_FILE", str(node.certificates.authority))
    assert list(connect(node.url, token="the-token-of-the-viewer", timeout=60).schedules()) == []


def test_a_token_that_may_only_enqueue_gets_its_results(shop):
    handle = shop.enqueue("math.add", {"a": 2, "b": 3})
    assert handle.result(60) == shop.result(handle.id, 60) == 5
    handles = shop.enqueue_all(NewJob("math.add", {"a": number, "b": 1}) for number in range(3))
    assert [handle.result(60) for handle in handles] == [1, 2, 3]


def test_it_can_send_signals(shop, name):
    assert not shop.enqueue("math.add", queue=name).signal("go").duplicate


@pytest.mark.parametrize("connect", ["sync"], indirect=True)
def test_it_waits_for_a_job_that_is_still_in_an_outbox(shop, outbox):
    with closing(sqlite3.connect(outbox)) as connection:
        handle = shop.enqueue_in(connection, "math.add", {"a": 2, "b": 3})
        with pytest.raises(TimeoutError, match="the store does not have it"):
            handle.result(0)
        connection.commit()
    assert handle.result(60) == 5


def test_every_other_call_is_forbidden(shop, operator, name):
    id = shop.enqueue("math.add", queue=name).id
    calls = [
        lambda: shop.enqueue("mail.send", queue=name),
        lambda: shop.enqueue_all([NewJob("math.add", queue=name), NewJob("mail.send", queue=name)]),
        lambda: list(shop.jobs()),
        lambda: shop.cancel(id),
        lambda: shop.retry(id),
        lambda: shop.delete(id),
        lambda: list(shop.schedules()),
        lambda: shop.set_schedule(name, "@daily", NewJob("math.add")),
        lambda: next(shop.events()),
    ]
    for call in calls:
        with pytest.raises(Unauthorized, match='the token "shop"') as raised:
            call()
        assert (raised.value.code, raised.value.may_have_acted) == ("forbidden", False)
    assert [(job.id, job.state) for job in operator.jobs(queue=name)] == [(id, "ready")]


def test_a_job_of_a_task_that_the_token_does_not_cover_stays_hidden(shop, operator, name):
    id = operator.enqueue("mail.send", queue=name, unique="key").id
    with pytest.raises(NotFound):
        shop.result(id, 60)
    for fields in ({"id": id}, {"unique": "key"}):
        with pytest.raises(Conflict, match="a task that this token does not cover"):
            shop.enqueue("math.add", queue=name, **fields)


def enqueue_together(node, holder, jobs):
    """What each call gave or raised, and how many requests they took."""
    requests = []

    class CountingClient(AsyncClient):
        async def _send(self, request):
            requests.append(request)
            return await super()._send(request)

    async def main():
        async with CountingClient(node.url, **settings(node, holder)) as client:
            calls = (client.enqueue(task, number, **fields) for number, (task, fields) in enumerate(jobs))
            return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(main()), len(requests)


def test_a_forbidden_job_in_a_shared_request_fails_only_its_own_call(node, operator, name):
    jobs = [("math.add", {"queue": name})] * 10
    assert enqueue_together(node, "shop", [("math.add", {"queue": f"other-{name}"})] * 10)[1] == 1
    jobs[3], jobs[7] = ("mail.send", {"queue": name}), ("math.add", {"queue": name, "exclusive": "cluster"})
    outcomes, _ = enqueue_together(node, "shop", jobs)
    errors = {index: it for index, it in enumerate(outcomes) if isinstance(it, Exception)}
    assert {index: (type(it), it.code) for index, it in errors.items()} == dict.fromkeys(
        (3, 7), (Unauthorized, "forbidden")
    )
    assert "mail.send" in str(errors[3]) and "exclusive" in str(errors[7])
    assert [job.payload for job in operator.jobs(queue=name)] == [9, 8, 6, 5, 4, 2, 1, 0]


def test_calls_with_a_token_that_may_not_enqueue_fail_after_one_request(node):
    outcomes, requests = enqueue_together(node, "viewer", [("math.add", {})] * 10)
    assert ([type(it) for it in outcomes], requests) == ([Unauthorized] * 10, 1)


def test_an_event_names_the_token_of_an_operators_action(operator, name):
    id = operator.enqueue("math.add", queue=name).id
    with operator.events(id=id) as events:
        operator.cancel(id)
        assert next(events).token == "operator"
