"""Batch handlers on the fake host."""

import asyncio
import re
from datetime import timedelta

import pytest
from pydantic import BaseModel, field_validator
from support import ROOT

from thallo import Fatal, Invalid, Item, Retry, Snooze, Throttle, batch
from thallo.testing import HttpReply, NeverEnds, TestJob, TestNode


class Doc(BaseModel):
    pages: int

    @field_validator("pages")
    @classmethod
    def check_pages(cls, pages):
        if pages == 13:
            raise Retry("unlucky")
        return pages


def run_batch(handler, *payloads):
    return TestNode().run_batch(map(TestJob, payloads), handler)


def run_queue(node, *payloads, **fields):
    records = [node.add(TestJob(payload, task="a.b", **fields)) for payload in payloads]
    node.run_for(0)
    return records


def test_an_exception_that_is_returned_counts_as_if_its_job_had_raised_it():
    errors = [Fatal("no"), Retry("busy", after=1), Snooze(2), Throttle(3), KeyError(4), Invalid("wrong")]
    errors.append(BaseExceptionGroup("", [KeyError(), Throttle(5)]))

    async def handle(item):
        item.enqueue(".next", item.payload)
        if item.payload is not None:
            raise errors[item.payload]
        return "fine"

    @batch
    async def handler(ctx, items):
        return await asyncio.gather(*map(handle, items), return_exceptions=True)

    *failed, fine = run_batch(handler, *range(len(errors)), None)
    assert [(it.outcome, it.error and it.error.splitlines()[0], it.delay and it.delay.seconds) for it in failed] == [
        ("fatal", "no", None),
        ("retry", "busy", 1),
        ("snooze", None, 2),
        ("throttle", None, 3),
        ("retry", "KeyError: 4", None),
        ("fatal", "Invalid: wrong", None),
        ("throttle", None, 5),
    ]
    assert [(report.exception, report.follow_ups) for report in failed] == [(error, []) for error in errors]
    assert (fine.result, [job.task for job in fine.follow_ups]) == ("fine", ["test.next"])


def test_the_handler_does_not_see_a_payload_that_does_not_decode():
    @batch
    def pages(ctx, items: list[Item[Doc]]):
        return [(item.payload.pages, item.enqueue(".next", item.job.id) and len(items)) for item in items]

    not_json, first, private, unlucky, second = run_batch(
        pages, b"{", {"pages": 1}, {"pages": "private"}, {"pages": 13}, {"pages": 2}
    )
    assert (first.result, second.result) == ([1, 2], [2, 2])
    assert [job.payload for job in first.follow_ups + second.follow_ups] == [first.job.id, second.job.id]
    assert (not_json.outcome, private.outcome, unlucky.outcome) == ("fatal", "fatal", "retry")
    assert private.error.startswith("the payload does not decode as Doc: pages")
    assert "private" not in private.error


def test_the_handler_is_not_called_if_no_payload_decodes():
    calls = []
    [report] = run_batch(batch(lambda ctx, items: calls.append(items)), b"{")
    assert (report.outcome, calls) == ("fatal", [])


@pytest.mark.parametrize(
    ("annotation", "payload"),
    [
        ("list[Item[bytes]]", b'{"pages":1}'),
        ("Sequence[Item[bytes]]", b'{"pages":1}'),
        ("list[Item['Doc']]", Doc(pages=1)),
        ("list[Item[Doc | None]]", Doc(pages=1)),
        ("list[Item[dict]]", {"pages": 1}),
        ("list[Item]", {"pages": 1}),
        ("list[Item[Undefined]]", {"pages": 1}),
    ],
)
def test_an_annotation_in_text_decides_how_payloads_decode_even_if_item_is_not_imported(annotation, payload):
    module = {"Doc": Doc, "seen": []}
    exec(f'def handler(ctx, items: "{annotation}"): seen.append(items[0].payload)', module)  # noqa: S102
    TestJob({"pages": 1}).run(batch(module["handler"]))
    assert module["seen"] == [payload]


@pytest.mark.parametrize(
    ("returned", "results"), [(None, [None, None]), ((1, b"\xff"), [1, b"\xff"]), (iter([[], None]), [[], None])]
)
def test_a_handler_returns_none_or_the_results_in_order(returned, results):
    assert [report.result for report in run_batch(batch(lambda ctx, items: returned), 1, 2)] == results


@pytest.mark.parametrize(
    ("returned", "error"),
    [
        ([1], "a batch handler gives one outcome for each item, and this one gave 1 for 2"),
        ([1, 2, 3], "a batch handler gives one outcome for each item, and this one gave 3 for 2"),
        ("ok", "a batch handler gives a list of outcomes or None, not a str"),
        ({"a": 1, "b": 2}, "a batch handler gives a list of outcomes or None, not a dict"),
    ],
)
def test_anything_else_is_fatal_for_the_whole_batch(returned, error):
    reports = run_batch(batch(lambda ctx, items: returned), 1, 2)
    assert [(report.outcome, report.error) for report in reports] == [("fatal", error)] * 2


def test_a_result_that_cannot_be_stored_ends_only_its_own_job():
    unencoded, large, fine = run_batch(batch(lambda ctx, items: [object(), bytes(5 << 20), 1]), 1, 2, 3)
    assert (unencoded.error[:26], large.error[:28]) == ("the result does not encode", "the result is past the limit")
    assert (unencoded.outcome, large.outcome, fine.result) == ("fatal", "fatal", 1)


def test_a_handler_may_empty_its_list():
    reports = run_batch(batch(lambda ctx, items: [items.pop(0).payload for _ in range(2)]), 1, 2)
    assert [report.result for report in reports] == [1, 2]


def test_the_reports_share_the_log_and_a_retry_raises_only_its_own_jobs_attempt():
    @batch
    def handler(ctx, items):
        print(ctx.job.id, ctx.job.tenant)
        return [Retry("again"), None]

    jobs, node = [TestJob(id=id, task="a.b", tenant="acme") for id in "xy"], TestNode().task("a.b", handler)
    assert [report.log for report in node.run_batch(jobs)] == [[("info", "x acme")]] * 2
    assert ([job.attempt for job in jobs], len(node.runs)) == ([2, 1], 2)


def test_the_queue_makes_batches_of_100_unless_told_otherwise():
    node = TestNode(max_runs=3).task("a.b", batch(lambda ctx, items: [len(items)] * len(items)))
    assert [job.result for job in run_queue(node, *range(101))] == [100] * 100 + [1]
    assert [job.result for job in run_queue(node.batch_size("a.b", 2), *range(5))] == [2, 2, 2, 2, 1]
    with pytest.raises(NeverEnds, match="after 3 runs"):
        run_queue(node, *range(7))


@pytest.mark.parametrize(
    ("error", "sizes", "states"),
    [
        (KeyError(), [4, 2, 2, 1, 1], ["succeeded", "succeeded", "retrying", "succeeded"]),
        (Fatal("no"), [4, 2, 2, 1, 1], ["succeeded", "succeeded", "dead", "succeeded"]),
        (Retry("busy", after=1), [4], ["retrying"] * 4),
        (Snooze(1), [4], ["scheduled"] * 4),
        (Throttle(1), [4], ["scheduled"] * 4),
    ],
)
def test_the_queue_splits_a_batch_that_raises_unless_the_error_has_a_delay(error, sizes, states):
    seen = []

    @batch
    def handler(ctx, items):
        seen.append(len(items))
        if any(item.payload == 2 for item in items):
            raise error

    records = run_queue(TestNode().task("a.b", handler), *range(4))
    assert (seen, [job.state for job in records], [len(job.runs) for job in records]) == (sizes, states, [1] * 4)


def test_a_batch_that_the_test_interrupts_stays_in_the_queue():
    node = TestNode().task("a.b", batch(lambda ctx, items: pytest.fail("stop")))
    with pytest.raises(pytest.fail.Exception):
        run_queue(node, *range(3))
    node.task("a.b", batch(lambda ctx, items: [[it.payload for it in items]] * len(items))).run_for(0)
    assert [job.result for job in node.jobs()] == [[0, 1, 2]] * 3


def test_an_update_for_a_job_of_the_running_batch_is_not_lost():
    def start(ctx):
        for key in "xy":
            ctx.enqueue(".b", key, unique=key, debounce=1)

    @batch
    def handler(ctx, items):
        if items[0].payload == "x":
            items[0].enqueue(".b", "y again", unique="y", debounce=1)
        return [item.payload for item in items]

    node = TestNode().task("a.start", start).task("a.b", handler)
    node.run_to_end(TestJob(task="a.start"))
    assert [job.result for job in node.jobs("a.b")] == ["x", "y", "y again"]


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: batch(lambda ctx: None), TypeError, r"must take \(ctx, items\)"),
        (lambda: run_batch(lambda ctx, payload: None, 1), TypeError, "put `@batch` on it"),
        (lambda: TestNode().batch_size("a.b", 0), ValueError, "from 1"),
        (
            lambda: TestNode().run_batch([TestJob(), TestJob(tenant="t")], batch(lambda ctx, items: None)),
            ValueError,
            "the same task, queue and tenant",
        ),
    ],
)
def test_a_mistake_is_named(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake()


def test_the_manuals_batch_handler_gives_each_document_its_outcome():
    [code] = re.findall(r"(?ms)^```python search.py\n(.*?)^```", (ROOT / "docs/reference/python.md").read_text())
    exec(code, module := {})  # noqa: S102
    replies = [HttpReply(json={"errors": [None, "too long"]}), HttpReply(429, headers={"retry-after": "30"})]
    node, jobs = TestNode().http(lambda _: replies.pop(0)), [TestJob({"id": id, "text": "a"}) for id in (7, 8)]
    indexed, refused = node.run_batch(jobs, module["index"])
    assert (indexed.result, [job.payload for job in indexed.follow_ups]) == (7, [7])
    assert (refused.outcome, refused.error) == ("fatal", "too long")
    throttled = [(report.outcome, report.delay) for report in node.run_batch(jobs, module["index"])]
    assert throttled == [("throttle", timedelta(seconds=30))] * 2
