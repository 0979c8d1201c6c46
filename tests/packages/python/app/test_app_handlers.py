"""How a handler's end becomes an answer. These use `Receiver.run`, as an application's own tests do."""

import asyncio
import contextvars
import functools
import re
import sys
from datetime import UTC, datetime, timedelta

import pytest
from app_support import SECRET
from pydantic import BaseModel

import thallo
from thallo.app import Fatal, Receiver, Retry, Snooze, Throttle


class Order(BaseModel):
    cents: int


@pytest.fixture
def receiver():
    return Receiver(secret=SECRET)


@pytest.fixture(params=["blocking", "on a loop"])
def run(request, receiver):
    """Runs a handler as the task billing.test, in the way of WSGI and in that of ASGI."""

    def run_handler(handler, *payload, **job):
        receiver.task("billing.test")(handler)
        if request.param == "blocking":
            return receiver.run("billing.test", *payload, **job)
        return asyncio.run(receiver.run_async("billing.test", *payload, **job))

    return run_handler


@pytest.fixture(params=["def", "async def"])
def raising(request):
    def make(error):
        def plain(ctx):
            ctx.enqueue(".other")
            raise error

        async def coroutine(ctx):
            plain(ctx)

        return plain if request.param == "def" else coroutine

    return make


def test_the_errors_are_those_of_plugins():
    assert (Fatal, Retry, Snooze, Throttle) == (thallo.Fatal, thallo.Retry, thallo.Snooze, thallo.Throttle)


def test_a_handler_is_told_of_its_job(run):
    ends = thallo.Ends(succeeded=1, dead=2, cancelled=3, duplicates=4)
    seen = []
    run(lambda ctx: seen.append(ctx), id="7", attempt=3, group="g", headers={"a": "b"}, parent="6", awaited=ends)
    assert seen[0].job == thallo.Job("7", "billing.test", "default", 3, 25, "g", {"a": "b"})
    assert (seen[0].parent, seen[0].awaited) == ("6", ends)


def test_a_handler_is_told_of_its_tenant(run):
    assert run(lambda ctx: ctx.job.tenant, tenant="acme").result == "acme"


def test_a_then_job_takes_no_debounce(run):
    report = run(lambda ctx: ctx.then(".done", unique="key", debounce=5))
    assert report.outcome == "fatal"
    assert "a `then` job takes no `debounce`" in report.error


def test_a_model_is_validated_and_may_be_the_result(run):
    def double(ctx, order: Order):
        return Order(cents=order.cents * 2)

    assert run(double, {"cents": 2**70}).result == {"cents": 2**71}


def test_a_payload_that_is_not_valid_is_fatal_and_not_quoted(run):
    def charge(ctx, order: Order):
        pass

    report = run(charge, {"cents": "private"})
    assert report.outcome == "fatal"
    assert report.error.startswith("the payload does not decode as Order: cents")
    assert "private" not in report.error


def test_a_result_that_does_not_encode_is_fatal(run):
    report = run(lambda ctx: object())
    assert (report.outcome, report.error[:26]) == ("fatal", "the result does not encode")


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (Fatal("no \ud800"), ("fatal", "no \\ud800", None)),
        (Retry("busy"), ("retry", "busy", None)),
        (Retry("busy", after=0), ("retry", "busy", timedelta(0))),
        (Snooze(timedelta(hours=1)), ("snooze", None, timedelta(hours=1))),
        (Throttle(30), ("throttle", None, timedelta(seconds=30))),
        (BaseExceptionGroup("", [KeyError(), Snooze(1.5)]), ("snooze", None, timedelta(seconds=1.5))),
    ],
)
def test_a_chosen_failure_drops_the_follow_ups_and_is_not_logged(run, raising, caplog, error, expected):
    report = run(raising(error))
    assert (report.outcome, report.error, report.after) == expected
    assert (report.follow_ups, caplog.records) == ([], [])


@pytest.mark.parametrize("kind", [KeyError, SystemExit, StopIteration, TimeoutError, asyncio.CancelledError])
def test_any_other_exception_retries_and_reaches_the_applications_log(run, raising, caplog, kind):
    report = run(raising(kind(7)), id="job-7")
    assert report.outcome == "retry"
    assert re.search(rf"{kind.__name__}: 7\n", report.error)
    assert "in plain\n    raise error" in report.error
    assert "thallo/app" not in report.error
    [record] = caplog.records
    assert (record.name, record.levelname, record.job_id) == ("thallo.app", "ERROR", "job-7")
    assert record.exc_info[1] is not None


def test_an_error_comes_first_and_then_its_causes(run):
    def charge(ctx):
        try:
            int("x")
        except ValueError as error:
            raise LookupError("y" * 100_000) from error

    error = run(charge).error
    assert error.startswith("LookupError: yyy")
    assert "Caused by ValueError: invalid literal" in error[:4096]


def test_a_server_that_cancels_the_request_is_not_answered(receiver):
    @receiver.task("billing.wait")
    async def wait(ctx):
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(receiver.run_async("billing.wait"))


def test_an_async_handler_behind_a_plain_decorator_is_awaited(run):
    async def add(ctx, number):
        return number + 1

    assert run(functools.wraps(add)(lambda *arguments: add(*arguments)), 1).result == 2


def test_a_plain_handler_sees_the_requests_context_variables(run):
    trace = contextvars.ContextVar("trace")
    trace.set("abc")
    assert run(lambda ctx: trace.get()).result == "abc"


def test_follow_ups_have_their_ids_fields_and_payloads(run):
    def fan_out(ctx):
        ctx.then(".done", unique="once")
        return [
            ctx.enqueue(".send", Order(cents=1), delay=1.5, group=None),
            ctx.enqueue("mail.send", b"\xff", id="mine", run_at=datetime(2030, 1, 1, tzinfo=UTC)),
        ]

    report = run(fan_out)
    assert re.fullmatch("[0-7][0-9A-HJKMNP-TV-Z]{25}", report.result[0])
    assert report.follow_ups == [
        {"task": "billing.send", "id": report.result[0], "delay": "1500ms", "payload": {"cents": 1}},
        {"task": "mail.send", "id": "mine", "run_at": "2030-01-01T00:00:00+00:00", "payload": b"\xff"},
    ]
    assert report.then == {"task": "billing.done", "unique": "once", "payload": None}


@pytest.mark.parametrize(
    ("handler", "reason"),
    [
        (lambda ctx: [ctx.then(".a"), ctx.then(".b")], "one `then` at most"),
        (lambda ctx: ctx.then(".a", delay=1), "takes no `delay`"),
        (lambda ctx: ctx.then(".a", id="1"), "takes no `id`"),
        (lambda ctx: ctx.enqueue(".a", countdown=1), "no field `countdown`"),
        (lambda ctx: ctx.enqueue(sys), "must be a str"),
        (lambda ctx: ctx.enqueue(".a", sys), "the payload for billing.a does not encode"),
    ],
)
def test_a_wrong_follow_up_is_fatal_with_a_traceback(run, handler, reason):
    report = run(handler)
    assert report.outcome == "fatal"
    assert re.match(f"Invalid: .*{reason}.*\n.*in <lambda>", report.error)


def test_a_context_takes_no_follow_up_after_its_answer(run):
    kept = []
    run(lambda ctx: kept.append(ctx))
    with pytest.raises(thallo.Invalid, match="job has ended"):
        kept[0].enqueue(".late")


def test_the_log_has_levels_and_outlives_a_failure(run):
    def talk(ctx):
        ctx.log.debug("one")
        ctx.log.warning("two %s", 2)
        ctx.log.critical("three")
        raise Fatal("done")

    assert [tuple(line.values()) for line in run(talk).log] == [("debug", "one"), ("warn", "two 2"), ("error", "three")]


def test_a_long_log_keeps_its_newest_lines(run):
    log = run(lambda ctx: [ctx.log.info("%d %s", number, "x" * 20_000) for number in range(100)]).log
    assert [line["message"][:2] for line in log] == ["97", "98", "99"]


def test_a_plugins_name_alone_means_its_main_task(receiver):
    receiver.task("billing")(lambda ctx: "billing")
    receiver.task("mail.main")(lambda ctx: "mail")
    results = [receiver.run(task).result for task in ["billing", "billing.main", "mail", "mail.main"]]
    assert results == ["billing", "billing", "mail", "mail"]
    with pytest.raises(ValueError, match="two tasks are named billing.main"):
        receiver.task("billing.main")(lambda ctx: None)


def test_a_mistake_in_a_declaration_is_refused_at_once(receiver):
    with pytest.raises(TypeError, match="needs its full name"):
        receiver.task(lambda ctx: None)
    with pytest.raises(ValueError, match=re.escape("is not `plugin.task`")):
        receiver.task(".charge")
    with pytest.raises(TypeError, match=re.escape("must take (ctx) or (ctx, payload)")):
        receiver.task("billing.charge")(lambda ctx, a, b: None)
