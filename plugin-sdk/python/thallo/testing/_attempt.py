"""Runs a handler once, through the real SDK, and reports what it did."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from .._failure import failure
from .._follow_ups import Ends
from .._host import fake_modules
from .._job import Job
from .._report import refusals
from . import _network, _sandbox
from ._bindings import WORLD, modules
from ._effects import Budget, PendingFollowUps, PendingState, Steps
from ._records import Report
from ._rules import LONGEST, MAX_PAYLOAD
from ._servers import Grants, Servers


@dataclass
class Attempt:
    """A job as it stands before a run."""

    job: Job
    payload: bytes
    steps: dict[str, bytes]
    parent: str | None
    awaited: Ends | None

    def run(
        self,
        serve: Callable[[bytes], bytes],
        grants: Grants,
        committed: dict[str, bytes],
        now: datetime,
        new_id: Callable[[], str],
    ) -> tuple[Report, PendingFollowUps]:
        """If it succeeds, its writes go to `committed`. The caller stores the follow-ups."""
        report, budget = Report(self.job, now), Budget()
        steps = Steps(self.steps, budget, now)
        state = PendingState(committed, budget, steps)
        follow_ups = PendingFollowUps(self.job, grants, budget, steps, now, new_id)
        effects, servers = (state, steps, follow_ups), Servers(grants, report)
        fake_modules.update(modules(report, grants, servers, effects, self.parent, self.awaited))
        try:
            with _sandbox.logging_to(report), _network.serving(servers):
                self._serve(serve, report)
        finally:
            fake_modules.clear()
            refusals.clear()
        for transaction in servers.open_transactions.copy():
            transaction.roll_back()
        if servers.test_error is not None:
            raise servers.test_error
        if report.outcome == "succeeded":
            state.commit()
            report.follow_ups = [follow_up for follow_up, _ in follow_ups.jobs]
            report.then = follow_ups.then_job[0] if follow_ups.then_job else None
        return report, follow_ups

    def _serve(self, serve: Callable[[bytes], bytes], report: Report) -> None:
        try:
            result = serve(self.payload)
        except BaseException as error:
            if _sandbox.ends_the_test(error):
                raise
            _note_failure(report, error)
            return
        if len(result) > MAX_PAYLOAD:
            report.outcome = "fatal"
            report.error = f"the result is past the limit of {MAX_PAYLOAD} bytes (`limits.payload`)"
        else:
            report.result_bytes = result


def _note_failure(report: Report, error: BaseException) -> None:
    report.exception, failed = error, failure(error)
    if isinstance(failed, WORLD.Failure_Snooze):
        report.outcome, report.delay = "snooze", _delay(failed.value)
    elif isinstance(failed, WORLD.Failure_Fatal):
        report.outcome, report.error = "fatal", failed.value
    else:
        report.outcome, report.error, report.delay = "retry", failed.value.message, _delay(failed.value.after_ms)


def _delay(milliseconds: int | None) -> timedelta | None:
    return None if milliseconds is None else min(timedelta(milliseconds=milliseconds), LONGEST)
