"""Builds a plugin that uses signals, children, results and `once`, and runs it on a real node."""

import shutil
import uuid
from pathlib import Path

import pytest
from support import wait_for
from support.plugins import build_plugin

from thallo.client import Client, Conflict, JobDead


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    """It imports its own workflow_tasks.py, which this first build has to write."""
    folder = shutil.copytree(Path(__file__).parent / "workflow", tmp_path_factory.mktemp("project") / "workflow")
    (folder / "pyproject.toml").write_text('[project]\nname = "workflow"\nversion = "0.1.0"\n')
    return build_plugin(folder)


@pytest.fixture(scope="module")
def client(plugin, database, store, start_shared_node):
    config = f'[plugin.workflow]\nsql = {{ main = "{database.sql}", local = "sqlite:local.db" }}\n'
    node = start_shared_node(config, plugins=[plugin], store=store)
    with Client(node.url, timeout=60) as client:
        yield client
    node.stop()


def waiting(client, id):
    return wait_for(lambda: (job := client.job(id)).state == "waiting" and job, "the job to wait")


def child_of(client, id):
    return waiting(client, id).calls[0].first[0]


def error_of(handle):
    with pytest.raises(JobDead) as raised:
        handle.result(60)
    assert raised.value.job.attempt == 1
    return raised.value.job.error


def notes(database, body):
    return int(database.ask(f"SELECT count(*) FROM notes WHERE body = '{body}'"))


def test_a_job_waits_for_a_signal_from_a_client(client):
    handle = client.enqueue("workflow.approve", None)
    job = waiting(client, handle.id)
    assert (job.waiting_for.reason, job.attempt) == ("signal", 0)
    assert handle.id in [it.id for it in client.jobs(state="waiting")]
    handle.signal("approval", {"by": "Ada"})
    assert handle.result(60) == [{"by": "Ada"}]
    with pytest.raises(Conflict):
        handle.signal("approval")


def test_a_wait_times_out(client):
    assert client.enqueue("workflow.approve", 0.05).result(60) == [None]


def test_a_handler_sends_a_signal(client):
    waits = client.enqueue("workflow.approve", 3600)
    sends = client.enqueue("workflow.notify", waiting(client, waits.id).id)
    assert waits.result(60) == [{"by": sends.id}]


def test_call_all_gives_each_end_and_the_client_shows_the_children(client):
    handle = client.enqueue("workflow.double_all", [1, -1, 3])
    assert handle.result(60) == [["succeeded", 2], ["dead", "it is negative"], ["succeeded", 6]]
    [call] = client.job(handle.id).calls
    assert (call.name, call.count, [client.job(id).payload for id in call.first]) == ("all", 3, [1, -1, 3])
    assert {job.id for job in client.jobs(parent=handle.id)} == set(call.first)


def test_calls_in_concurrent_tasks_each_get_their_result(client):
    assert client.enqueue("workflow.gather").result(60) == [2, 4]


def test_a_parent_can_catch_the_error_of_a_cancelled_child(client):
    parent = client.enqueue("workflow.catches")
    client.cancel(child := child_of(client, parent.id))
    assert parent.result(60) == [child, "cancelled", ""]


def test_a_dead_child_kills_its_parent_until_both_are_retried(client, database):
    body = uuid.uuid4().hex
    parent = client.enqueue("workflow.relay", {"task": ".needs_note", "payload": body})
    error = error_of(parent)
    [child] = client.jobs(parent=parent.id)
    assert error == f"the child {child.id} is dead: there is no such note"
    database.ask(f"INSERT INTO notes VALUES ('{body}', '{body}')")
    client.retry(child.id)
    client.retry(parent.id)
    assert parent.result(60) == body


def test_cancelling_with_children_reaches_a_grandchild(client):
    parent = client.enqueue("workflow.relay", {"task": ".relay", "payload": {"task": ".approve"}})
    child = child_of(client, parent.id)
    grandchild = waiting(client, child_of(client, child)).id
    assert client.job(parent.id).waiting_for.reason == "children"
    assert client.cancel(parent.id, children=True) == 2
    assert [client.job(id).state for id in (parent.id, child, grandchild)] == ["cancelled"] * 3


def test_a_handler_that_catches_a_wait_still_waits_and_undoes_nothing(client, database):
    handle = client.enqueue("workflow.careless")
    assert waiting(client, handle.id).steps == {}
    handle.signal("approval", "yes")
    assert (handle.result(60), notes(database, handle.id)) == ("yes", 0)


def test_an_error_of_decoding_starts_with_the_words_that_the_node_knows(client):
    assert [error_of(client.enqueue(task)).splitlines()[0] for task in ("workflow.fickle", "workflow.strict")] == [
        'the result of the call "all" does not decode: it had 2 children, and now has 3',
        "the result of the call 'child' does not decode: KeyError: b'2'",
    ]


def test_a_then_job_reads_more_results_than_a_page_holds(client):
    then = client.enqueue("workflow.fan_out", [-1, *range(1100)]).result(60)
    assert client.result(then, 120) == {"sum": 2 * sum(range(1100)), "failed": [["dead", "it is negative"]]}


@pytest.mark.parametrize("task", ["workflow.charge", "workflow.charge_async"])
def test_once_commits_one_time_in_three_attempts(client, database, task):
    handle = client.enqueue(task)
    assert (handle.result(60), client.job(handle.id).attempt, notes(database, handle.id)) == (2, 3, 1)


def test_many_async_onces_can_be_gathered(client, database):
    handle = client.enqueue("workflow.charge_many", 40, max_attempts=1)
    assert (handle.result(60), notes(database, handle.id)) == ([1] * 40, 40)


def test_once_needs_postgres(client):
    assert "PostgreSQL" in error_of(client.enqueue("workflow.charge_on_sqlite"))
