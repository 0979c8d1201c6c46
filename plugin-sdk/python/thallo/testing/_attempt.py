"""Calls a handler once, through the real SDK, and reports what it did for each job of the call."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from .._batch import BatchServer, Outcome
from .._failure import failure
from .._follow_ups import Ends
from .._host import fake_modules
from .._job import Job
from .._report import refusals
from .._tasks import is_batch_handler, server
from . import _network, _sandbox
from ._bindings import Effects, batch_modules, modules
from ._effects import Budget, PendingFollowUps, PendingState, Steps
from ._records import Report, SentSignal
from ._rules import LONGEST, MAX_PAYLOAD
from ._servers import Grants, Servers
from ._waits import ChildrenWait, End, History, SignalWait
from ._workflow import PendingChildren, PendingSignals


@dataclass
class Attempt:
    """A job as it stands before a run."""

    job: Job
    payload: bytes
    history: History
    parent: str | None
    awaited: Ends | None
    results: list[End] | None
    """`None` unless it is a `then` job that was made with `results`."""
    held_groups: frozenset[tuple[str, str]]
    """The queue and the group of this job and of each job that waits for it, which no child of it may have."""


@dataclass
class Call:
    """What came of one call of a handler. The lists have one element for each job."""

    reports: list[Report]
    follow_ups: list[PendingFollowUps]
    has_raised: bool
    wait: SignalWait | ChildrenWait | None
    """A batch has no wait and no signals, so these two are the first job's."""
    signals: list[SentSignal]

    @property
    def must_split(self) -> bool:
        """Whether a batch has failed in a way that any one job may have caused. A chosen delay is meant for all."""
        return self.has_raised and len(self.reports) > 1 and self.reports[0].delay is None


def call_handler(
    handler: Callable[..., object],
    attempts: list[Attempt],
    grants: Grants,
    committed: dict[str, bytes],
    now: datetime,
    new_id: Callable[[], str],
    task_of: Callable[[str], str | None],
) -> Call:
    """Only a batch handler takes several attempts. A job's writes go to `committed` if it succeeds."""
    first, budget = attempts[0], Budget()
    # The log and the calls to servers belong to the whole batch. Each job's report is a copy of this one.
    shared = Report(first.job, now)
    steps = Steps(first.history.steps, budget, now)
    state, servers = PendingState(committed, budget, steps), Servers(grants, shared)
    follow_ups = [PendingFollowUps(attempt.job, grants, budget, steps, now, new_id) for attempt in attempts]
    signals = PendingSignals(first.history, steps, follow_ups[0], now, task_of)
    children = PendingChildren(first.history, steps, follow_ups[0], budget, now, first.held_groups, first.results)
    effects = Effects(state, steps, follow_ups[0], signals, children)
    serve = _outcomes_of(handler, first.payload)
    fake_modules.update(modules(shared, grants, servers, effects, first.parent, first.awaited))
    if is_batch_handler(handler):
        fake_modules.update(batch_modules([(it.job, it.payload) for it in attempts], follow_ups, first.parent))
    try:
        with _sandbox.logging_to(shared), _network.serving(servers):
            try:
                outcomes, has_raised = serve(), False
            except BaseException as error:  # noqa: BLE001 - `_report` raises it again if it is meant for the test.
                outcomes, has_raised = [error] * len(attempts), True
            reports = [_report(shared, it.job, outcome) for it, outcome in zip(attempts, outcomes, strict=True)]
    finally:
        fake_modules.clear()
        refusals.clear()
    for transaction in servers.open_transactions.copy():
        transaction.roll_back()
    if servers.test_error is not None:
        raise servers.test_error
    if steps.must_wait:
        reports = [_report_wait(reports[0], steps.must_wait)]
    for report, made in zip(reports, follow_ups, strict=True):
        if report.outcome == "succeeded":
            state.commit()
            report.signals = signals.sent
            report.follow_ups = [follow_up for follow_up, _ in made.jobs]
            report.then = made.then_job[0] if made.then_job else None
    return Call(reports, follow_ups, has_raised, steps.must_wait, signals.deliverable)


def _outcomes_of(handler: Callable[..., object], payload: bytes) -> Callable[[], list[Outcome]]:
    if is_batch_handler(handler):
        return BatchServer(handler, _sandbox.run_async).outcomes
    serve = server(handler, _sandbox.run_async)
    return lambda: [serve(payload)]


def _report_wait(report: Report, wait: SignalWait | ChildrenWait) -> Report:
    """The wait takes the place of whatever the handler went on to return or raise."""
    report = replace(report, outcome="waiting", waiting_for=wait.name, error=None, delay=None, result_bytes=None)
    if isinstance(wait, ChildrenWait):
        report.children = [child.follow_up for child in wait.unfinished]
    elif wait.deadline is not None:
        report.delay = wait.deadline - report.started_at
    return report


def _report(shared: Report, job: Job, outcome: Outcome) -> Report:
    report = replace(shared, job=job)
    if isinstance(outcome, BaseException):
        if _sandbox.ends_the_test(outcome):
            raise outcome
        failed = failure(outcome)
        report.exception, report.outcome, report.error = outcome, failed.kind, failed.message
        report.delay = None if failed.delay_ms is None else min(timedelta(milliseconds=failed.delay_ms), LONGEST)
    elif len(outcome) > MAX_PAYLOAD:
        report.outcome = "fatal"
        report.error = f"the result is past the limit of {MAX_PAYLOAD} bytes (`limits.payload`)"
    else:
        report.result_bytes = outcome
    return report
