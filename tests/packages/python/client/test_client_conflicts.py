"""Jobs that meet another job's id or unique key, on real nodes and in the fakes."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest
from support import wait_for
from support.proxy import Proxy, lose_reply

from thallo.client import AsyncClient, Client, Conflict, JobCancelled, NewJob, NotFound, ThalloError, Unreachable
from thallo.testing import FakeAsyncClient, FakeClient

ID_TAKEN = r"^the id \S+ belongs to a job of another task, a\.main: give this job an id of its own$"


@pytest.fixture(params=["fake", "sqlite", "redis"])
def target(request, nodes):
    """The classes of the clients, and their arguments."""
    if request.param == "fake":
        return {"classes": (FakeClient, FakeAsyncClient), "url": None}
    node = nodes(request.param)
    return {"classes": (Client, AsyncClient), "url": node.url, "token": node.token, "timeout": 60}


@pytest.fixture
def either(connect, target, name):
    client = connect(**target)
    add_owner(client, name)
    return client


def add_owner(client, name):
    """A job of the task `a.main`, whose id is its queue's name."""
    return client.enqueue("a", "owner", queue=name, id=name, unique="key")


def large_jobs(name, taken):
    """Five jobs that take three requests. Those at the indexes `taken` have the owner's id."""
    return [NewJob("b", [at, "x" * 400_000], queue=name, id=name if at in taken else None) for at in range(5)]


def test_an_id_is_a_conflict_under_another_task_and_a_duplicate_under_the_same(either, name):
    with pytest.raises(Conflict, match=ID_TAKEN) as caught:
        either.enqueue("b", queue=name, id=name)
    assert (caught.value.code, caught.value.may_have_acted, caught.value.in_doubt) == ("conflict", False, ())
    again = either.enqueue("a.main", queue=name, id=name)
    assert (again.duplicate, again.other_task) == (True, None)
    assert [job.payload for job in either.jobs(queue=name)] == ["owner"]


def test_enqueue_all_stores_all_other_jobs_also_those_of_later_requests(either, name):
    why = r"^2 of 5 jobs were refused, and the others are stored; the first, at index 1: the id .* a\.main"
    with pytest.raises(Conflict, match=why) as caught:
        either.enqueue_all(large_jobs(name, taken=(1, 4)))
    assert list(caught.value.conflicts) == [1, 4] and "a.main" in caught.value.conflicts[4]
    assert [either.job(handle.id).payload[0] for handle in caught.value.stored] == [0, 2, 3]
    assert len(list(either.jobs(queue=name))) == 4


def test_a_conflict_fails_only_its_own_caller(target, name):
    async def main():
        async with target.pop("classes")[1](**target) as client:
            await add_owner(client, name)
            jobs = [("b", None), ("b", name), ("b", f"{name}/new"), ("c", f"{name}/new")]
            calls = (client.enqueue(task, at, queue=name, id=id) for at, (task, id) in enumerate(jobs))
            ends = await asyncio.gather(*calls, return_exceptions=True)
            return ends, [job.payload async for job in client.jobs(queue=name)]

    (first, taken, new, taken_meanwhile), payloads = asyncio.run(main())
    assert (first.duplicate, new.id, payloads) == (False, f"{name}/new", [2, 0, "owner"])
    assert isinstance(taken, Conflict) and "another task, a.main" in str(taken)
    assert isinstance(taken_meanwhile, Conflict) and "another task, b.main" in str(taken_meanwhile)


def test_a_handle_gives_no_result_of_another_task_that_holds_the_unique_key(either, name):
    same, other = either.enqueue_all(NewJob(task, queue=name, unique="key") for task in "ab")
    for handle in (other, either.enqueue("b", queue=name, unique="key")):
        assert (handle.id, handle.duplicate, handle.other_task) == (name, True, "a.main")
        with pytest.raises(Conflict, match=r"another task, a\.main, holds that unique key"):
            handle.result(60)
    either.cancel(name)
    with pytest.raises(JobCancelled):
        same.result(60)


def test_a_job_of_an_outbox_gets_no_result_of_another_task_that_has_its_id(target, name):
    with target.pop("classes")[0](**target) as client, closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE thallo_outbox (queue, job)")
        add_owner(client, name)
        same, other = (client.enqueue_in(connection, task, id=name) for task in "ab")
        with pytest.raises(Conflict, match=ID_TAKEN):
            other.result(60)
        client.cancel(name)
        with pytest.raises(JobCancelled):
            same.result(60)


def test_a_job_is_not_retried_while_one_that_has_not_ended_holds_its_unique_key(either, name):
    either.cancel(name)
    holder = either.enqueue("a", queue=name, unique="key", unique_for="1h")
    with pytest.raises(Conflict, match=f"while job {holder.id} holds its unique key"):
        either.retry(name)
    either.cancel(holder.id)
    either.retry(name)
    assert either.enqueue("a", queue=name, unique="key").id == name


def test_concurrent_calls_are_sent_once_though_one_has_a_conflict(node, proxy, name):
    async def main():
        async with AsyncClient(proxy.url, token=node.token, timeout=60) as client:
            await add_owner(client, name)
            calls = (client.enqueue("b", queue=name, id=id) for id in (None, name))
            return await asyncio.gather(*calls, return_exceptions=True)

    stored, refused = asyncio.run(main())
    assert (stored.duplicate, type(refused), len(proxy.requests)) == (False, Conflict, 2)


@pytest.mark.parametrize("others", [0, 1])
def test_a_conflict_whose_reply_was_lost_leaves_no_job_in_doubt(proxied, proxy, name, store, others):
    add_owner(proxied, name)
    proxy.once("POST", lose_reply)
    with pytest.raises(Conflict, match="another task") as caught:
        proxied.enqueue_all(NewJob("b", queue=name, id=id) for id in [name] + [None] * others)
    assert (caught.value.may_have_acted, caught.value.in_doubt) == (False, ())
    assert [handle.duplicate for handle in caught.value.stored] == [False] * others


def test_a_later_failure_of_enqueue_all_keeps_the_conflicts(connect, client, node, proxy, name):
    add_owner(client, name)
    proxy.once("POST", lose_reply, skip=1)
    with pytest.raises(Unreachable, match="first 2 jobs are stored except the 1 ") as caught:
        connect(proxy.url, token=node.token, timeout=60, retry_for=0).enqueue_all(large_jobs(name, taken=[0]))
    assert (len(caught.value.stored), list(caught.value.conflicts), len(caught.value.in_doubt)) == (1, [0], 2)


def test_a_job_in_doubt_does_not_run_again_after_retention_has_deleted_it(connect, start_node, store):
    node = start_node("[partition.default]\nkeep_finished = { count = 1 }", plugins=["math"], store=store)
    client, payload = connect(node.url, timeout=60), {"a": 1, "b": 2}
    with Proxy(node.url) as proxy, pytest.raises(Unreachable) as caught:
        proxy.script = lose_reply
        connect(proxy.url, timeout=60, retry_for=0).enqueue("math.add", payload)
    [job] = caught.value.in_doubt
    client.enqueue_all(NewJob("math.add", payload, delay=0.2) for _ in range(3))
    wait_for(lambda: node.http.get(f"/v1/jobs/{job.id}").status_code == 404, "retention")
    [again] = client.enqueue_all([job])
    assert again.duplicate
    with pytest.raises(NotFound):
        again.result(60)


@pytest.mark.parametrize(
    ("status", "code", "kind", "doubts"), [(500, "internal", ThalloError, 2), (409, "conflict", Conflict, 0)]
)
def test_an_error_without_receipts_fails_the_whole_request_with_no_resend(connect, status, code, kind, doubts):
    with Proxy() as server, pytest.raises(ThalloError, match=r"^why$") as caught:
        server.script = lambda _: (status, json.dumps({"error": {"code": code, "message": "why"}}).encode(), {})
        connect(server.url).enqueue_all([NewJob("a.b")] * 2)
    assert (type(caught.value), caught.value.code, len(caught.value.in_doubt)) == (kind, code, doubts)
    assert len(server.requests) == 1
