"""Signals, children, results and `once` as a test steers them. The suite in ../../conformance has a node's rules."""

import asyncio
import re
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel
from support import ROOT

from thallo import Child, ChildError, Ends, Failed, Fatal, Invalid, Retry, Snooze, Task, Waiting
from thallo.testing import TestJob, TestNode

START, HOUR = datetime(2030, 1, 1, tzinfo=UTC), timedelta(hours=1)


class Approval(BaseModel):
    by: str
    limit: int


def echo(ctx, value):
    return value


def approve(ctx, hours):
    return ctx.signal("approval", hours and hours * HOUR)


def node_with(**handlers):
    node = TestNode()
    for name, handler in ({"echo": echo, "approve": approve} | handlers).items():
        node.task(f"a.{name}", handler)
    return node


def first_line(job):
    assert (job.state, job.attempt) == ("dead", 1)
    return job.error.splitlines()[0]


def test_running_to_the_end_leaves_a_job_that_waits_with_no_timeout():
    node = node_with()
    job = node.run_to_end(TestJob(None, task="a.approve"))
    assert (job.state, job.waiting_for, job.attempt, node.now()) == ("waiting", "approval", 0, START)
    with pytest.raises(AssertionError, match="did not succeed: waiting: approval"):
        job.result  # noqa: B018
    node.signal(job, "other")
    assert job.state == "waiting"
    node.signal(job.id, "approval", {"by": "Ada"})
    assert (node.run_to_end(job).result, job.waiting_for, len(job.runs)) == ({"by": "Ada"}, None, 2)
    with pytest.raises(ValueError, match="takes no signal, since it is succeeded"):
        node.signal(job, "approval")


def test_a_signal_comes_within_its_timeout_or_time_passes_to_it():
    node = node_with()
    answered, ignored = (node.add(TestJob(5, task="a.approve")) for _ in range(2))
    node.run_for(4 * HOUR)
    node.signal(answered, "approval")
    assert (node.run_to_end(answered).result, ignored.result) == (True, None)
    assert [job.runs[-1].started_at - START for job in (answered, ignored)] == [4 * HOUR, 5 * HOUR]


def test_one_run_reports_its_wait_and_the_deadline_stays_where_it_was_first_set():
    node, job = TestNode(), TestJob(5)
    report = node.run(job, approve)
    assert (report.outcome, report.waiting_for, report.delay, job.attempt) == ("waiting", "approval", 5 * HOUR, 1)
    assert isinstance(report.exception, Waiting) and isinstance(report.exception, Snooze)
    node.advance(2 * HOUR)
    assert node.run(job, approve).delay == 3 * HOUR
    node.advance(4 * HOUR)
    node.signal(job, "approval", "late")
    assert node.run(job, lambda ctx: [approve(ctx, 5), approve(ctx, 5)]).result == [None, "late"]


def test_a_test_job_takes_its_signals_into_the_queue_and_then_stands_for_its_copy():
    node, job = node_with(twice=lambda ctx: [ctx.signal("go"), ctx.signal("go")]), TestJob(task="a.twice")
    node.signal(job, "go", 7)
    with pytest.raises(LookupError, match="`add` it first"):
        node.cancel(job)
    record = node.run_to_end(job)
    node.signal(job, "go", 8)
    assert node.run_to_end(record).result == [7, 8]
    with pytest.raises(LookupError, match="no job nobody"):
        node.signal("nobody", "approval")
    with pytest.raises(Invalid, match="cannot be `null`"):
        node.signal(TestJob(), "approval", None)


@pytest.mark.parametrize(("count", "value"), [(1000, 1), (4, "x" * ((4 << 20) - 2))], ids=["count", "bytes"])
def test_a_job_has_room_for_only_so_many_signals(count, value):
    node = node_with()
    job = node.add(TestJob(None, task="a.approve"))
    for _ in range(count):
        node.signal(job, "other", value)
    with pytest.raises(ValueError, match="no room"):
        node.signal(job, "approval")


def test_a_run_reports_its_children_and_the_signals_that_it_sends():
    report = TestJob(task="a.main").run(lambda ctx: ctx.call_all("c", [Child(".echo", n, priority=n) for n in (1, 2)]))
    assert (report.outcome, report.waiting_for, report.delay) == ("waiting", "c", None)
    assert [(it.task, it.payload, it.job["priority"]) for it in report.children] == [("a.echo", n, n) for n in (1, 2)]
    [sent] = TestJob().run(lambda ctx: ctx.send_signal("order-7", "paid")).signals
    assert (sent.id, sent.name, sent.value) == ("order-7", "paid", True)
    too_many = TestJob().run(lambda ctx: [ctx.send_signal("order-7", "paid") for _ in range(1001)])
    assert (too_many.outcome, too_many.error.startswith("TooLarge"), too_many.signals) == ("fatal", True, [])


def test_a_handler_that_catches_a_wait_cannot_run_its_undo_step():
    undone = []

    def careless(ctx):
        try:
            return ctx.call("c", ".echo", 1)
        except BaseException:  # noqa: BLE001
            with pytest.raises(Failed, match='since the job waits for "c"'):
                ctx.step("undo", lambda: undone.append(True))
            raise Fatal("gave up") from None

    job = node_with(careless=careless).run_to_end(TestJob(task="a.careless"))
    assert (job.result, [run.outcome for run in job.runs], undone) == (1, ["waiting", "succeeded"], [])


@pytest.mark.parametrize("together", ["gather", "task group"])
def test_calls_in_concurrent_tasks_run_one_after_another(together):
    async def main(ctx):
        async def call(name):
            return ctx.call(name, ".echo", name)

        if together == "gather":
            return await asyncio.gather(call("x"), call("y"))
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(call(name)) for name in "xy"]
        return [task.result() for task in tasks]

    job = node_with(main=main).run_to_end(TestJob(task="a.main"))
    assert (job.result, [run.waiting_for for run in job.runs]) == (["x", "y"], ["x", "y", None])


def test_an_async_step_cannot_wait():
    async def main(ctx):
        async def work():
            return ctx.signal("go")

        await ctx.step_async("s", work)

    assert TestJob().run(main).error.startswith('Invalid: cannot wait for a signal inside the step "s"')


def test_a_result_is_json_or_bytes_or_what_a_model_or_a_typed_task_makes_of_it():
    def main(ctx):
        approval = {"by": "Ada", "limit": "7"}
        children = [
            Child(".echo", approval, model=Approval),
            Child(".echo", [approval], model=list[Approval]),
            Child(Task("a.echo", decode=Approval.model_validate_json), approval),
            Child(".echo", 1, model=bytes),
            Child(".raw"),
        ]
        ada = Approval(by="Ada", limit=7)
        assert [end.result for end in ctx.call_all("c", children)] == [ada, [ada], ada, b"1", b"\xff"]
        return ctx.call("one", ".echo", approval, model=Approval).limit

    assert node_with(main=main, raw=lambda ctx: b"\xff").run_to_end(TestJob(task="a.main")).result == 7


def test_a_model_that_nothing_would_check_is_refused_before_the_wait():
    for handler in [lambda ctx: ctx.signal("go", model=int), lambda ctx: ctx.call("c", ".echo", 1, model=list[int])]:
        assert "`model` must be a pydantic model" in TestJob().run(handler).error


def test_a_value_that_does_not_decode_is_fatal_in_the_words_that_a_node_knows():
    private = {"by": "Ada", "limit": "private"}
    handlers = {
        "signal": lambda ctx: ctx.signal("go", model=Approval),
        "model": lambda ctx: ctx.call("c", ".echo", private, model=Approval),
        "typed": lambda ctx: ctx.call("c", Task("a.echo", decode=Approval.model_validate_json), private),
        "count": lambda ctx: ctx.call_all("c", [Child(".echo", 1)] * (2 + len(node.jobs("a.count")[0].runs))),
        "step": lambda ctx: ctx.wait("s", 1) if node.jobs("a.step")[0].runs else [ctx.step("s", str), ctx.wait("w", 1)],
    }
    node = node_with(**handlers)
    jobs = {name: node.add(TestJob(task=f"a.{name}")) for name in handlers}
    node.signal(jobs["signal"], "go", private)
    node.run_for(HOUR)
    fault = "limit: Input should be a valid integer, unable to parse string as an integer"
    assert {name: first_line(job) for name, job in jobs.items()} == {
        "signal": f"the value of the signal 'go' does not decode: it is not a valid Approval: {fault}",
        "model": f"the result of the call 'c' does not decode: it is not a valid Approval: {fault}",
        "typed": f"the result of the call 'c' does not decode: {fault}",
        "count": 'the result of the call "c" does not decode: it had 2 children, and now has 3',
        "step": 'the result of the step "s" does not decode: it is not a time',
    }


def test_a_call_that_had_no_children_may_have_some_in_a_later_attempt():
    node, job = TestNode(), TestJob(task="a.main")
    assert node.run(job, lambda ctx: ctx.call_all("c", [])).result == []
    assert node.run(job, lambda ctx: ctx.call_all("c", [Child(".echo")])).waiting_for == "c"


def test_a_chain_of_calls_has_at_most_100_jobs_with_a_group():
    node = node_with(deeper=lambda ctx, depth: ctx.call("c", ".deeper", depth + 1, group=str(depth + 1)))
    node.run_to_end(TestJob(1, task="a.deeper", group="1"))
    last = node.jobs()[-1]
    assert last.payload == 101
    assert first_line(last) == "TooLarge: the chain of calls is past the limit of 100 jobs with a group"


def test_call_all_takes_only_children():
    error = TestJob().run(lambda ctx: ctx.call_all("c", [(".echo", 1)])).error
    assert error.startswith("Invalid: call_all takes each job as a Child(task, payload), not a tuple")


def test_a_parent_reads_a_retried_child_again_only_once_it_is_retried_itself():
    def broken(ctx, value):
        raise Fatal("no stock")

    node = node_with(main=lambda ctx: ctx.call("c", ".child", 7), child=broken)
    parent = node.run_to_end(TestJob(task="a.main"))
    [child] = node.jobs("a.child")
    assert first_line(parent) == f"the child {child.id} is dead: no stock"
    error = parent.runs[-1].exception
    assert (error.id, error.state, error.message) == (child.id, "dead", "no stock")

    node.retry(parent)
    assert (node.run_to_end(parent).state, len(child.runs)) == ("dead", 1)

    node.task("a.child", lambda ctx, value: [ctx.wait("w", HOUR), value][1])
    node.retry(child)
    node.retry(parent)
    node.run_for(0)
    assert parent.waiting_for == "c"
    assert (node.run_to_end(parent).result, len(node.jobs("a.child"))) == (7, 1)
    with pytest.raises(ValueError, match="is succeeded, so it cannot be retried"):
        node.retry(parent)


def test_a_retry_ends_a_retrying_jobs_delay_and_keeps_its_attempts():
    def flaky(ctx):
        raise Retry("later", after=HOUR)

    node = node_with(flaky=flaky)
    job = node.add(TestJob(task="a.flaky"))
    node.run_for(0)
    node.retry(job)
    node.run_for(0)
    assert (job.state, job.attempt, node.now()) == ("retrying", 2, START)


def test_a_childs_first_end_stands_while_its_parent_goes_on():
    def main(ctx):
        [end] = ctx.call_all("c", [Child(".approve")])
        ctx.signal("go")
        return [end.state, str(end.error)]

    node = node_with(main=main)
    parent = node.run_to_end(TestJob(task="a.main"))
    [child] = node.jobs("a.approve")
    node.cancel(child)
    node.retry(child)
    node.signal(child, "approval")
    assert node.run_to_end(child).state == "succeeded"
    node.signal(parent, "go")
    assert node.run_to_end(parent).result == ["cancelled", f"the child {child.id} is cancelled"]


def test_cancelling_with_children_reaches_every_descendant_that_has_not_ended():
    def middle(ctx):
        ctx.enqueue(".approve")
        ctx.then(".echo")

    node = node_with(main=lambda ctx: ctx.call_all("c", [Child(".middle"), Child(".approve")]), middle=middle)
    parent, other = (node.run_to_end(TestJob(task=task)) for task in ("a.main", "a.approve"))
    assert node.cancel(parent) == 0
    assert [job.state for job in node.jobs("a.approve")] == ["waiting"] * 3
    with pytest.raises(ValueError, match="is cancelled, so it cannot be cancelled"):
        node.cancel(parent)
    assert node.cancel(parent, children=True) == 3
    node.run_to_end(parent)
    assert [job for job in node.jobs() if job.state != "cancelled"] == [*node.jobs("a.middle"), other]


def test_a_then_job_reads_more_results_than_a_page_holds():
    def main(ctx):
        for number in range(2500):
            ctx.enqueue(".echo", number)
        ctx.then(".total", results=True)

    node = node_with(main=main, total=lambda ctx: sum(end.result for end in ctx.results()))
    node.run_to_end(TestJob(task="a.main"))
    assert node.jobs("a.total")[0].result == sum(range(2500))


def test_a_test_job_can_be_given_results():
    def summary(ctx):
        assert ctx.awaited == Ends(succeeded=1, dead=1, cancelled=0, duplicates=0)
        return [end.error.message if end.error else end.result.by for end in ctx.results(model=Approval)]

    job = TestJob(results=[{"by": "Ada", "limit": 1}, ChildError("id", "dead", "no stock")])
    assert job.run(summary).result == ["Ada", "no stock"]


@pytest.mark.parametrize("form", ["blocking", "async"])
def test_once_rolls_back_a_failure_and_then_commits_for_good(form):
    def work(ctx, transaction):
        with pytest.raises(Invalid, match='inside the step "charge"'):
            ctx.enqueue(".echo")
        lent.append(transaction)
        if ctx.job.attempt == 1:
            raise Retry("later")
        return ctx.job.attempt

    def blocking(ctx):
        return ctx.sql("main").once("charge", lambda it: [it.execute("UPDATE"), work(ctx, it)])

    async def awaiting(ctx):
        async def work_async(transaction):
            return [await transaction.execute_async("UPDATE"), work(ctx, transaction)]

        return await ctx.sql("main").once_async("charge", work_async)

    node, job, lent = TestNode().sql("main", lambda *_: 1), TestJob(), []
    reports = [node.run(job, blocking if form == "blocking" else awaiting) for _ in range(3)]
    statements = [[statement for statement, _ in report.statements] for report in reports]
    assert statements == [["BEGIN", "UPDATE", "ROLLBACK"], ["BEGIN", "UPDATE", "COMMIT"], []]
    assert [report.result for report in reports[1:]] == [[1, 2]] * 2
    with pytest.raises(Invalid, match="the transaction has ended"):
        lent[-1].execute("UPDATE")


def test_async_onces_take_turns_and_one_can_be_inside_another():
    async def main(ctx):
        database = ctx.sql("main")

        async def outer(transaction):
            return await database.once_async("inner", lambda it: it.execute_async("inner"))

        last = database.once_async("last", lambda it: it.execute_async("last"))
        return await asyncio.gather(database.once_async("outer", outer), last)

    report = TestNode().sql("main", lambda *_: 1).run(TestJob(), main)
    statements = [statement for statement, _ in report.statements]
    assert statements == ["BEGIN", "BEGIN", "inner", "COMMIT", "COMMIT", "BEGIN", "last", "COMMIT"]


def example(page, name):
    [code] = re.findall(rf"(?ms)^```python {name}\n(.*?)^```", (ROOT / "docs" / page).read_text())
    exec(code, module := {"__name__": "example"})  # noqa: S102
    return module


def test_the_references_workflow_refunds_each_order_once_it_is_approved():
    module = example("reference/python.md", "refunds.py")
    node = node_with(refund_all=module["refund_all"], refund=module["refund"])
    node.sql("main", lambda _, parameters: [{"id": parameters[0] + 100}])
    node.signal(approved := TestJob([1, 2], task="a.refund_all"), "approval", {"by": "Ada"})
    assert [node.run_to_end(job).result for job in (approved, TestJob([3], task="a.refund_all"))] == [[101, 102], []]


def test_the_celery_guides_chord_passes_each_result_on():
    tasks = {
        "fetch": echo,
        "resize": lambda ctx, it: f"{it['image']}@{it['size']}",
        "publish": lambda ctx, it: " ".join(it),
    }
    node = node_with(album=example("guides/from-celery.md", "album.py")["album"], **tasks)
    assert node.run_to_end(TestJob("cat", task="a.album")).result == "cat@64 cat@512"


@pytest.mark.parametrize(
    ("work", "error"),
    [
        (lambda _: object(), "Invalid: the result of the step 's' does not encode"),
        (lambda _: "x" * (4 << 20), "TooLarge: the step's result is"),
        (lambda _: asyncio.sleep(0), "Invalid: the work of the step 's' is async: use `await ctx.sql(..).once_async"),
    ],
)
def test_once_commits_nothing_without_a_result_to_save(work, error):
    report = TestNode().sql("main", lambda *_: 1).run(TestJob(), lambda ctx: ctx.sql("main").once("s", work))
    assert report.error.startswith(error)
    assert report.statements == [("BEGIN", []), ("ROLLBACK", [])]
