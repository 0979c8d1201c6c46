"""Tenants, throttles, debouncing and expiry over time. The suite in ../../conformance compares the rest with a node."""

from datetime import UTC, datetime, timedelta

import pytest

from thallo import Ends, Invalid, Retry, Snooze, Throttle
from thallo.testing import TestJob, TestNode

START, HOUR = datetime(2030, 1, 1, tzinfo=UTC), timedelta(hours=1)


def echo(ctx, value):
    return value


def starts(node, task):
    """The seconds after the node's start at which each run of the task began."""
    return [(run.started_at - START).total_seconds() for run in node.runs if run.job.task == task]


def failing(*errors):
    """A handler that raises each of these in turn, and then succeeds."""
    left = list(errors)

    def handler(ctx):
        if left:
            raise left.pop(0)

    return handler


def test_tenants_take_turns_and_priority_orders_each_ones_own_jobs():
    def main(ctx):
        for name, tenant, priority in [("a1", "a", 0), ("a2", "a", 9), ("a3", "a", 0), ("b1", "b", 0), ("n1", None, 0)]:
            ctx.enqueue(".echo", name, tenant=tenant, priority=priority)

    node = TestNode().task("a.main", main).task("a.echo", echo)
    node.run_to_end(TestJob(task="a"))
    assert [run.result for run in node.runs[1:]] == ["a2", "b1", "n1", "a1", "a3"]
    assert [job.tenant for job in node.jobs("a.echo")] == ["a", "a", "a", "b", None]


def test_a_test_job_has_a_tenant_and_a_throttle_is_a_snooze_with_its_own_outcome():
    assert TestJob(tenant="acme").run(lambda ctx: ctx.job.tenant).result == "acme"
    job = TestJob()
    report = job.run(failing(Throttle(30)))
    assert (report.outcome, report.delay, job.attempt) == ("throttle", timedelta(seconds=30), 1)
    assert isinstance(report.exception, Snooze)
    with pytest.raises(Invalid, match="the tenant is empty"):
        TestJob(tenant="").run(echo)


def test_a_throttle_holds_its_tenant_in_its_queue_for_at_most_an_hour():
    node = TestNode().task("a.slow", failing(Throttle(2 * HOUR))).task("a.echo", echo)
    node.add(TestJob(task="a.slow", tenant="t"))
    for fields in ({"tenant": "t"}, {"tenant": "t", "queue": "other"}, {"tenant": "u"}, {}):
        node.add(TestJob(task="a.echo", **fields))
    node.run_for(3 * HOUR)
    assert [job.runs[0].started_at - START for job in node.jobs("a.echo")] == [HOUR, *[timedelta(0)] * 3]
    assert starts(node, "a.slow") == [0, 7200]


def test_with_no_tenant_a_throttle_holds_only_that_plugins_jobs_that_have_none():
    node = TestNode().task("a.slow", failing(Throttle(5))).task("a.echo", echo).task("b.echo", echo)
    for fields in ({"task": "a.slow"}, {"task": "a.echo"}, {"task": "a.echo", "tenant": "t"}, {"task": "b.echo"}):
        node.add(TestJob(**fields))
    node.run_for(9)
    assert [(job.runs[0].started_at - START).seconds for job in node.jobs()] == [0, 5, 0, 0]


def test_each_update_puts_a_debounced_job_off_up_to_its_maximum():
    def update(ctx, value):
        ctx.enqueue(".echo", value, unique="k", debounce=3, debounce_max=5, headers={"n": str(value)})

    node = TestNode().task("a.update", update).task("a.echo", lambda ctx, value: [value, ctx.job.headers["n"]])
    for value in range(1, 5):
        node.add(TestJob(value, task="a.update"))
        node.run_for(2)
    node.run_for(9)
    assert starts(node, "a.echo") == [5, 9]
    assert [(job.payload, job.result) for job in node.jobs("a.echo")] == [(3, [3, "3"]), (4, [4, "4"])]


def test_updates_behind_a_job_that_has_started_become_one_successor():
    def work(ctx, value):
        ctx.wait("a while", 10)
        return value

    node = TestNode().task("a.work", work)
    node.task("a.update", lambda ctx, value: ctx.enqueue(".work", value, unique="k", debounce=1))
    for value in range(3):
        node.add(TestJob(value, task="a.update"))
        node.run_for(2)
    node.run_for(60)
    assert ([job.result for job in node.jobs("a.work")], starts(node, "a.work")) == ([0, 2], [1, 11, 11, 21])


@pytest.mark.parametrize("expiry", [{"expires_in": 5}, {"expires_at": START + timedelta(seconds=5)}])
@pytest.mark.parametrize(
    ("errors", "runs"),
    [([Retry("down")] * 9, [0, 1, 3]), ([Throttle(2)] * 9, [0, 2, 4]), ([Snooze(7), Retry("down")], [0, 7])],
)
def test_expiry_stops_retries_and_throttled_jobs_but_not_a_wake(expiry, errors, runs):
    node = TestNode().task("a.main", lambda ctx: ctx.enqueue(".fail", **expiry)).task("a.fail", failing(*errors))
    node.run_to_end(TestJob(task="a"))
    [job] = node.jobs("a.fail")
    assert (job.state, job.error, starts(node, "a.fail")) == ("cancelled", "expired", runs)


def test_a_job_expires_behind_its_groups_head_and_an_expired_then_job_never_runs():
    def main(ctx):
        ctx.enqueue(".slow", group="g")
        ctx.enqueue(".echo", group="g", expires_in=5)
        ctx.enqueue(".echo", group="g", expires_in=HOUR)
        ctx.then(".echo", expires_in=6)

    node = TestNode().task("a.main", main).task("a.slow", failing(Snooze(10))).task("a.echo", echo)
    node.run_to_end(TestJob(task="a"))
    then, expired, last = node.jobs("a.echo")
    assert (then.state, expired.state, last.state, starts(node, "a.echo")) == (*["cancelled"] * 2, "succeeded", [10])
    assert (then.awaited, node.now()) == (Ends(2, 0, 1, 0), START + timedelta(seconds=10))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"expires_at": START + HOUR, "expires_in": 1}, "`expires_in` or `expires_at`, not both"),
        ({"expires_at": START + HOUR, "run_at": START + HOUR}, "expire before its `run_at`"),
        ({"expires_in": HOUR, "run_at": START + HOUR}, "expire before its `run_at`"),
        ({"expires_at": START.replace(year=2200)}, "100 years"),
        ({"expires_at": datetime(2031, 1, 1)}, "with an offset"),
        ({"unique": "k", "debounce": 0, "run_at": START}, "takes no `delay` or `run_at`"),
    ],
)
def test_times_that_contradict_each_other_are_refused(options, words):
    report = TestJob().run(lambda ctx: ctx.enqueue(".next", **options))
    assert report.outcome == "fatal"
    assert words in report.error
