"""Signals, and schedules that are made at run time. ../plugin has the tests that need a handler that waits."""

from decimal import Decimal

import pytest
from support import wait_for
from support.proxy import lose_reply, lose_request

from thallo.client import Conflict, NewJob, NotFound, Refused, SignalReceipt, Unreachable

YEARLY = "0 3 1 1 *"


@pytest.fixture
def schedule_name(name, node):
    """Other tests list the shared node's schedules, so this one is removed afterwards."""
    yield name
    node.http.delete(f"/v1/schedules/{name}")


def test_a_job_keeps_its_signals_in_order(either, name):
    handle = either.enqueue("a.b", queue=name, id=f"{name}/1")
    assert handle.signal("paid / é?") == SignalReceipt(handle.id, "paid / é?", duplicate=False)
    either.signal(handle.id, "..", {"amount": Decimal("1.50")})
    either.signal(handle.id, "..", False)
    signals = either.job(handle.id).signals
    assert [(it.name, it.value) for it in signals] == [("paid / é?", True), ("..", {"amount": "1.50"}), ("..", False)]
    assert signals[0].at <= signals[-1].at
    assert [job.signals for job in either.jobs(queue=name)] == [[]]


def test_a_job_takes_one_signal_with_each_key_also_after_its_end(either, name):
    first, second = (either.enqueue("a.b", queue=name) for _ in range(2))
    assert [it.signal("paid", key="event-7").duplicate for it in (first, first, second)] == [False, True, False]
    either.cancel(first.id)
    assert first.signal("paid", key="event-7").duplicate
    with pytest.raises(Conflict):
        first.signal("paid", key="event-8")
    assert len(either.job(first.id).signals) == 1


def test_a_wrong_signal_is_refused(either, name):
    handle = either.enqueue("a.b", queue=name)
    for signal, value, key in [("", 1, None), ("a\n", 1, None), ("a", None, None), ("a", b"1", None), ("a", 1, "é")]:
        with pytest.raises(Refused):
            handle.signal(signal, value, key=key)
    with pytest.raises(NotFound):
        either.signal(name, "paid")
    assert either.job(handle.id).signals == []


def test_a_signal_past_the_limit_of_a_payload_is_refused(client, name):
    with pytest.raises(Refused) as raised:
        client.enqueue("a.b", queue=name).signal("paid", "x" * (4 << 20))
    assert raised.value.code == "too_large"


@pytest.mark.parametrize("fault", [lose_reply, lose_request])
def test_a_signal_that_is_sent_again_arrives_once(proxied, proxy, name, fault):
    handle = proxied.enqueue("a.b", queue=name)
    proxy.once("POST", fault)
    assert not handle.signal("paid").duplicate
    assert (len(proxy.sent("POST")), len(proxied.job(handle.id).signals)) == (3, 1)


def test_cancelling_with_children_takes_a_job_that_has_ended(either, name):
    id = either.enqueue("a.b", queue=name).id
    assert [either.cancel(id, children=True) for _ in range(2)] == [0, 0]
    assert (either.job(id).state, list(either.jobs(parent=id))) == ("cancelled", [])
    with pytest.raises(NotFound):
        either.cancel(name, children=True)


def test_a_schedule_is_set_paused_run_and_deleted(either, schedule_name):
    name = schedule_name
    job = NewJob("a.b", {"n": 1}, queue=name, timeout=90, headers={"x": "y"})
    made = either.set_schedule(name, YEARLY, job)
    assert (made.name, made.origin, made.cron, made.zone, made.paused) == (name, "store", YEARLY, "UTC", False)
    assert (made.task, made.queue, made.overlap, made.missed) == ("a.b", name, "skip", "once")
    assert (made.job["payload"], made.last_run) == ({"n": 1}, None)

    assert either.pause_schedule(name).paused
    changed = either.set_schedule(name, "@daily", job, zone="Europe/Paris", overlap="allow", missed="all")
    assert (changed.zone, changed.overlap, changed.missed) == ("Europe/Paris", "allow", "all")
    assert (changed.paused, changed.next_run) == (True, None)
    assert [it.cron for it in either.schedules(prefix=name)] == [either.schedule(name).cron] == ["@daily"]
    assert not either.resume_schedule(name).paused

    ran = either.job(either.run_schedule(name).id)
    assert (ran.task, ran.queue, ran.payload, ran.headers["x"]) == ("a.b", name, {"n": 1}, "y")

    either.delete_schedule(name)
    for method in ("schedule", "delete_schedule", "pause_schedule", "resume_schedule", "run_schedule"):
        with pytest.raises(NotFound):
            getattr(either, method)(name)


def test_a_schedule_refuses_a_job_with_an_id_or_of_another_type(either, schedule_name):
    for job in (NewJob("a.b", id="one"), {"task": "a.b"}):
        with pytest.raises(Refused):
            either.set_schedule(schedule_name, YEARLY, job)
    assert list(either.schedules(prefix=schedule_name)) == []


def test_a_node_checks_a_schedules_times(client, schedule_name):
    for cron, options in [("soon", {}), (YEARLY, {"zone": "Mars/Olympus"}), (YEARLY, {"overlap": "maybe"})]:
        with pytest.raises(Refused):
            client.set_schedule(schedule_name, cron, NewJob("a.b"), **options)


def test_a_schedule_that_was_set_enqueues_its_job(client, schedule_name, store):
    client.set_schedule(schedule_name, "* * * * * *", NewJob("math.add", {"a": 2, "b": 3}))
    last_run = wait_for(lambda: client.schedule(schedule_name).last_run, "a tick")
    assert client.result(last_run.job, 60) == 5


def test_a_schedule_of_a_file_cannot_be_set_or_deleted(client):
    [nightly] = wait_for(lambda: list(client.schedules(prefix="nightly")))
    assert (nightly.origin, nightly.overlap, nightly.job) == ("file", None, None)
    with pytest.raises(Conflict):
        client.set_schedule("nightly", YEARLY, NewJob("a.b"))
    with pytest.raises(Conflict):
        client.delete_schedule("nightly")


def test_schedules_are_read_a_page_at_a_time(connect, start_node):
    client = connect(start_node().url, timeout=60)
    names = [f"report-{number:04}" for number in range(1001)]
    for name in ["other", *names]:
        client.set_schedule(name, YEARLY, NewJob("a.b"))
    assert [it.name for it in client.schedules(prefix="report-")] == names


def test_setting_and_deleting_a_schedule_outlast_a_lost_reply(proxied, proxy, schedule_name):
    proxy.once("PUT", lose_reply)
    assert proxied.set_schedule(schedule_name, YEARLY, NewJob("a.b")).name == schedule_name
    proxy.once("DELETE", lose_reply)
    proxied.delete_schedule(schedule_name)
    assert (len(proxy.sent("PUT")), len(proxy.sent("DELETE"))) == (2, 2)
    assert list(proxied.schedules(prefix=schedule_name)) == []


def test_a_run_is_sent_again_only_if_no_node_can_have_acted(proxied, proxy, schedule_name):
    proxied.set_schedule(schedule_name, YEARLY, NewJob("a.b", queue=schedule_name), overlap="allow")
    proxy.once("POST", lose_reply)
    with pytest.raises(Unreachable) as raised:
        proxied.run_schedule(schedule_name)
    assert (raised.value.may_have_acted, len(proxy.sent("POST"))) == (True, 1)

    proxy.once("POST", lambda _: (503, b'{"error": {"code": "busy", "message": "later"}}', {}))
    proxied.run_schedule(schedule_name)
    assert len(list(proxied.jobs(queue=schedule_name))) == 2


def test_a_fake_records_signals_until_it_is_cleared(fake):
    handle = fake.enqueue("a.b")
    handle.signal("paid", {"cents": 5})
    fake.set_schedule("nightly", YEARLY, NewJob("a.b"))
    assert [(it.id, it.name, it.value) for it in fake.signals] == [(handle.id, "paid", {"cents": 5})]
    fake.clear()
    assert fake.signals == list(fake.schedules()) == []
