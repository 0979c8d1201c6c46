"""The clients' methods, against a real node."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest
from pydantic import BaseModel, Field
from support import wait_for

from thallo.client import (
    Conflict,
    IterationFailed,
    JobCancelled,
    JobDead,
    NewJob,
    NotFound,
    Progress,
    Refused,
    ResultTimeout,
    Task,
)


class Order(BaseModel):
    order_id: int = Field(alias="orderId")
    at: datetime


def test_a_job_gives_its_result(client, store):
    handle = client.enqueue("math.add", {"a": 2, "b": 3})
    assert (handle.duplicate, handle.result(60), client.result(handle.id)) == (False, 5, 5)
    job = client.job(handle.id)
    assert (job.state, job.has_ended, job.payload, job.result) == ("succeeded", True, {"a": 2, "b": 3}, 5)
    assert job.enqueued_at <= job.started_at <= job.finished_at <= datetime.now(UTC)


def test_every_field_reaches_the_node(client, name):
    fields = {"id": name, "queue": name, "group": "g", "priority": -3, "unique": "u", "max_attempts": 2}
    fields["headers"] = {"tenant": "å"}
    run_at = datetime(2090, 1, 2, 3, tzinfo=timezone(timedelta(hours=9)))
    job = client.job(client.enqueue("a.b", **fields, run_at=run_at, unique_for="1h 30m", timeout=1.5, delay=None).id)
    assert {field: getattr(job, field) for field in fields} == fields
    assert (job.run_at, job.unique_for, job.timeout) == (run_at, timedelta(minutes=90), timedelta(seconds=1.5))
    assert job.payload is None


@pytest.mark.parametrize("delay", [timedelta(days=400), 400 * 86_400, "400d", "57w 24 hours"])
def test_a_duration_is_a_timedelta_seconds_or_text(client, name, delay):
    job = client.job(client.enqueue("a.b", queue=name, delay=delay, timeout=delay).id)
    assert job.run_at - job.enqueued_at == job.timeout == timedelta(days=400)


def test_a_duplicate_names_the_job_that_was_kept(client, name, store):
    first, second = (client.enqueue("a.b", queue=name, unique=7) for _ in range(2))
    assert (second.id, second.duplicate) == (first.id, True)


@pytest.mark.parametrize(
    ("payload", "result"),
    [
        (Order(orderId=1, at=datetime(2027, 1, 2, tzinfo=UTC)), {"orderId": 1, "at": "2027-01-02T00:00:00Z"}),
        ([date(2027, 1, 2), Decimal("1.10"), UUID(int=1)], ["2027-01-02", "1.10", str(UUID(int=1))]),
        (["\ud800 \0 \u2028 🦀", 2**70], ["\ud800 \0 \u2028 🦀", 2**70]),
        (None, None),
        (b"\xff\0", b"\xff\0"),
        (bytearray(b"not json"), b"not json"),
    ],
)
def test_payloads_and_results_are_encoded_as_handlers_do(client, payload, result):
    assert client.enqueue("probe.echo", payload).result(60) == result


@pytest.mark.parametrize("data", [b"", b"\xff", b"1.10", b'{"result": 1,  "b" : "\\u00e9\xc3\xa9"}', b"null", b"[1"])
def test_a_task_that_decodes_as_bytes_gets_them_exactly(client, data):
    assert client.enqueue(Task("probe.echo", decode=bytes), data).result(60) == data


def test_a_task_can_validate_its_result(client):
    order = Order(orderId=1, at=datetime.now(UTC))
    assert client.enqueue(Task("probe.echo", decode=Order.model_validate_json), order).result(60) == order


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"task": "no spaces"}, "the task is not"),
        ({"task": ".relative"}, "the task is not"),
        ({"task": print}, "the task must be a str"),
        ({"payload": float("nan")}, "the payload does not encode"),
        ({"payload": {1}}, "type set is not JSON"),
        ({"payload": "x" * (5 << 20)}, "limits.payload"),
        ({"payload": "x" * (20 << 20)}, "limit"),
        ({"dleay": 1}, "did you mean `delay`"),
        ({"delay": "soon"}, "`delay` must be"),
        ({"delay": "10"}, "`delay` must be"),
        ({"delay": float("inf")}, "100 years"),
        ({"run_at": datetime(2030, 1, 1)}, "no time zone"),
        ({"run_at": datetime.max.replace(tzinfo=UTC)}, "100 years"),
        ({"run_at": datetime.now(UTC), "delay": 1}, "not both"),
        ({"exclusive": "cluster", "group": "g"}, "not both"),
        ({"unique_for": 1}, "needs a `unique`"),
        ({"timeout": 0}, "longer than zero"),
        ({"max_attempts": 0}, "`max_attempts` must be"),
        ({"priority": True}, "`priority` must be"),
        ({"id": ""}, "is empty"),
        ({"id": "a\n"}, "control character"),
        ({"group": "é" * 129}, "258 bytes"),
        ({"unique": "\ud800"}, "not valid text"),
        ({"headers": {"a": None}}, "must be a str"),
    ],
)
def test_a_wrong_job_is_refused_with_its_cause(client, name, store, job, cause):
    with pytest.raises(Refused, match=cause) as caught:
        client.enqueue(**{"task": "a.b", "queue": name} | job)
    assert not caught.value.in_doubt
    assert not list(client.jobs(queue=name))


def test_a_dead_job_raises_its_error_and_can_be_retried(client, store):
    handle = client.enqueue("probe.fatal", "no such user")
    with pytest.raises(JobDead, match="no such user") as caught:
        handle.result(60)
    assert (caught.value.job.id, caught.value.job.failures[0].attempt) == (handle.id, 1)
    client.retry(handle.id)
    with pytest.raises(JobDead) as again:
        handle.result(60)
    assert again.value.job.finished_at > caught.value.job.finished_at


def test_a_timeout_says_where_the_job_stands(client):
    handle = client.enqueue("absent.task")
    wait_for(lambda: client.job(handle.id).state == "parked")
    for timeout in (0, "10ms"):
        with pytest.raises(ResultTimeout, match="it is parked.*absent") as caught:
            handle.result(timeout)
    assert isinstance(caught.value, TimeoutError)


@pytest.mark.parametrize("id", [".", "..", "a/../b", "a?b=c#d", "100%", "%2F", " a b ", "é+;", "x/cancel"])
def test_an_id_stays_text_through_cancel_retry_and_delete(client, name, id):
    handle = client.enqueue("a.b", id=id, queue=name)
    assert client.job(id).id == id
    with pytest.raises(Conflict, match="is ready"):
        client.retry(id)
    client.cancel(id)
    with pytest.raises(JobCancelled):
        handle.result(60)
    with pytest.raises(Conflict, match="is cancelled"):
        client.cancel(id)
    client.retry(id)
    client.delete(id)
    for call in (client.job, client.result, client.cancel, client.retry, client.delete):
        with pytest.raises(NotFound):
            call(id)


def test_enqueue_all_splits_any_iterable_and_keeps_its_order(proxied, proxy, name, store):
    handles = proxied.enqueue_all(NewJob("a.b", number, queue=name) for number in range(2_100))
    assert len(proxy.sent("POST")) == 3
    listed = [(job.id, job.payload) for job in proxied.jobs(queue=name)]
    assert listed[::-1] == [(handle.id, number) for number, handle in enumerate(handles)]


def test_enqueue_all_splits_by_bytes_and_makes_a_job_each_time_it_gets_one(client, name):
    job = NewJob("a.b", "x" * (3 << 20), queue=name)
    handles = client.enqueue_all([job] * 6)
    assert len({handle.id for handle in handles if not handle.duplicate}) == 6
    assert client.enqueue_all([]) == []
    for handle in handles:
        client.delete(handle.id)


@pytest.mark.parametrize(
    ("last", "error"),
    [
        (lambda: NewJob("a.b", "x" * (5 << 20)), Refused),
        (lambda: NewJob("a b"), Refused),
        (lambda: {"task": "a.b"}, Refused),
        (lambda: 1 / 0, IterationFailed),
    ],
)
def test_after_a_partial_failure_the_error_has_what_was_stored(client, name, last, error):
    def jobs():
        yield from (NewJob("a.b", "x" * 600_000, queue=name) for _ in range(3))
        yield last()

    with pytest.raises(error) as caught:
        client.enqueue_all(jobs())
    assert [handle.id for handle in caught.value.stored] == [job.id for job in client.jobs(queue=name)][::-1] != []


def test_jobs_are_filtered(client, name, store):
    ready = client.enqueue("a.b", "50% & more", queue=name, group="x&y=1")
    later = client.enqueue("a", queue=name, delay="1h")

    def found(**filters):
        return {job.id for job in client.jobs(queue=name, **filters)}

    assert found(group="x&y=1") == found(contains="50% &") == found(state="ready") == {ready.id}
    assert found(task=Task("a")) == {later.id}
    assert found(task="a") == found(state=["ready", "scheduled"]) == found(since=timedelta(hours=1)) == found()
    assert found(since=datetime.now(UTC) + timedelta(hours=1)) == set()
    with pytest.raises(Refused, match="stat"):
        found(stat="dead")


def test_a_job_shows_its_log_and_progress(client):
    logged = client.enqueue("probe.log", 1)
    measured = client.enqueue("probe.progress", {"done": 1, "total": 4, "sleep_ms": 0})
    logged.result(60), measured.result(60)
    assert [line.attempt for line in client.job(logged.id).log] == [1]
    assert client.job(measured.id).progress == Progress(1, 4)


def test_schedules_are_listed(client):
    [schedule] = wait_for(lambda: list(client.schedules()))
    assert (schedule.name, schedule.cron, schedule.task) == ("nightly", "0 3 1 1 *", "probe.main")
    assert (schedule.next_run.month, schedule.next_run.hour) == (1, 3)


def test_events_are_followed_from_the_start_of_the_block(client, name, store):
    with client.events(kind="job", event=["dead"], group=f"{name}\u2028") as events:
        handle = client.enqueue("probe.fatal", "a\u2028b\n\nc", group=f"{name}\u2028")
        event = next(events)
    assert (event.event, event.id, event.task, event.attempt) == ("dead", handle.id, "probe.fatal", 1)
    with pytest.raises(Refused), client.events(kind="nonsense"):
        pass


def test_events_and_results_outlast_a_restart_of_the_node(connect, start_node):
    node = start_node(plugins=["math"])
    client = connect(node.url)
    with client.events(kind="job", event="succeeded") as events:
        node.stop()
        node.start()
        assert next(events).kind == "missed"
        handle = client.enqueue("math.add", {"a": 1, "b": 1})
        assert (next(events).id, handle.result(60)) == (handle.id, 2)


def test_a_job_has_the_usage_of_its_attempts(client, node):
    handle = client.enqueue("probe.retry_after", 1)
    assert handle.result(60) == 2
    usage = client.job(handle.id).usage
    assert [vars(it) for it in usage] == node.http.get(f"/v1/jobs/{handle.id}").json()["usage"]
    assert [(it.attempt, it.peak_memory_bytes > 0) for it in usage] == [(1, True), (2, True)]


def test_importing_the_client_loads_none_of_the_handler_sdk_and_no_database_library():
    listing = "import sys, thallo.client; print(*sys.modules)"
    loaded = set(
        subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True, check=True).stdout.split()
    )
    of_the_sdk = {name for name in loaded if name.startswith("thallo") and not name.startswith("thallo.client")}
    assert of_the_sdk == {"thallo", "thallo._json", "thallo._timing_rules", "thallo._typed_task"}
    assert not loaded & {"asyncpg", "django", "psycopg", "pydantic", "pymysql", "sqlalchemy", "sqlite3"}
