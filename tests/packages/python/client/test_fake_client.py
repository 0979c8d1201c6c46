"""The fake clients record jobs, and answer as the real ones do."""

from datetime import timedelta
from decimal import Decimal

import pytest

from thallo.client import Conflict, JobCancelled, JobDead, NewJob, NotFound, Refused, ResultTimeout, Task


def test_jobs_are_recorded_as_their_handlers_would_get_them(fake):
    payload = {"price": Decimal("1.10"), "tags": ("a",)}
    handle = fake.enqueue("shop.bill", payload, delay="1m", group=7)
    payload.clear()
    fake.enqueue_all([NewJob("shop", b"1"), NewJob("shop.ship")])
    fake.enqueue_in(object(), "shop.ship", 1, queue="mail")
    bill, main, ship, row = fake.enqueued
    assert (bill.id, bill.payload) == (handle.id, {"price": "1.10", "tags": ["a"]})
    assert (bill.queue, bill.group, bill.delay, bill.table) == ("default", "7", timedelta(minutes=1), None)
    assert (main.task, main.payload, ship.payload) == ("shop.main", b"1", None)
    assert (row.queue, row.table) == ("mail", "thallo_outbox")
    assert fake.enqueued_for(Task("shop.ship")) == [ship, row]
    fake.clear()
    assert fake.enqueued == list(fake.jobs()) == []


def test_a_test_says_how_jobs_end(fake):
    earlier = fake.enqueue("math.add")
    with pytest.raises(ResultTimeout, match="`succeed` or `fail`"):
        earlier.result()
    fake.succeed("math.add", {"sum": Decimal(5)})
    assert earlier.result() == fake.enqueue("math.add").result() == {"sum": "5"}
    fake.succeed("pdf.render", b" 1\n")
    assert fake.enqueue(Task("pdf.render", decode=bytes)).result() == b" 1\n"
    fake.fail("math.add", "overflow")
    with pytest.raises(JobDead, match="overflow"):
        fake.enqueue("math.add").result()


def test_a_new_fake_has_no_schedules_and_no_events(fake):
    with fake.events() as events:
        assert list(events) == list(fake.schedules()) == []


def test_the_fake_and_the_real_client_agree(either, name):
    with pytest.raises(Refused):
        either.enqueue("a.b", float("nan"))
    first = either.enqueue("a.b", queue=name, unique="key", id=f"{name}/1")
    assert [either.enqueue("a.b", queue=name, **it).id for it in ({"unique": "key"}, {"id": first.id})] == [
        first.id
    ] * 2
    with pytest.raises(Conflict):
        either.retry(first.id)
    either.cancel(first.id)
    with pytest.raises(JobCancelled):
        first.result(60)
    with pytest.raises(Conflict):
        either.cancel(first.id)
    second = either.enqueue("a.b", queue=name, unique="key", unique_for="1h", delay="1h")
    assert [job.id for job in either.jobs(queue=name, task="a", state="scheduled")] == [second.id]
    either.cancel(second.id)
    assert either.enqueue("a.b", queue=name, unique="key").duplicate
    either.delete(first.id)
    with pytest.raises(NotFound):
        either.job(first.id)
