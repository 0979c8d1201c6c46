"""What a test reads: what a handler did in one run, and what became of a job."""

import json
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from .._follow_ups import Ends
from .._job import Job

Outcome = Literal["succeeded", "retry", "fatal", "snooze", "throttle", "waiting"]
JobState = Literal["scheduled", "ready", "waiting", "retrying", "parked", "succeeded", "dead", "cancelled"]


def decode(data: bytes) -> Any:
    """JSON if it is that, and otherwise the bytes. No bytes read as `None`."""
    try:
        return json.loads(data.decode() or "null")
    except ValueError:
        return data


@dataclass(frozen=True)
class Request:
    """An HTTP request that a handler sent."""

    method: str
    url: str
    headers: dict[str, str]
    """Names are in lower case. The values of a repeated header are joined by commas."""
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class FollowUp:
    """A job that a handler made."""

    id: str
    """What `enqueue` or `then` returned, or the id of a child."""
    task: str
    """In full: `plugin.task`."""
    job: dict[str, Any]
    """The job as JSON, without its payload: `job["group"]`, `job["delay"]` and so on."""
    payload_bytes: bytes

    @property
    def payload(self) -> Any:
        """The payload as JSON, or its bytes if it is not JSON."""
        return decode(self.payload_bytes)


@dataclass(frozen=True)
class SentSignal:
    """A signal that a handler or a fake client sent."""

    id: str
    """The id of the job that it is for."""
    name: str
    value_bytes: bytes

    @property
    def value(self) -> Any:
        return decode(self.value_bytes)


@dataclass
class Report:
    """What a handler did for one job in one run. The reports of a batch share its log, progress and calls."""

    job: Job
    started_at: datetime = field(repr=False)
    """By the node's clock."""
    outcome: Outcome = "succeeded"
    error: str | None = None
    """The job's error, as a node would store it."""
    delay: timedelta | None = None
    """How long it snoozed or throttled for, the `after` of its `Retry`, or how long it may wait for a signal."""
    waiting_for: str | None = None
    """If the outcome is `waiting`, the name of the signal or of the call."""
    exception: BaseException | None = field(default=None, repr=False)
    """What it raised, with its traceback, or the exception that a batch handler gave for this job."""
    result_bytes: bytes | None = field(default=None, repr=False)
    log: list[tuple[str, str]] = field(default_factory=list, repr=False)
    """Each line, after its level: `error`, `warn`, `info`, `debug` or `trace`."""
    progress: list[tuple[int, int]] = field(default_factory=list, repr=False)
    """Each `(done, total)` that it reported."""
    follow_ups: list[FollowUp] = field(default_factory=list, repr=False)
    """What it enqueued, if it succeeded."""
    then: FollowUp | None = field(default=None, repr=False)
    """What it passed to `then`, if it succeeded."""
    children: list[FollowUp] = field(default_factory=list, repr=False)
    """The children that it waits for."""
    signals: list[SentSignal] = field(default_factory=list, repr=False)
    """The signals that it sent, if it succeeded."""
    requests: list[Request] = field(default_factory=list, repr=False)
    statements: list[tuple[str, list[Any]]] = field(default_factory=list, repr=False)
    """Its SQL and the parameters, with `BEGIN`, `COMMIT` and `ROLLBACK` for transactions."""
    commands: list[list[str | bytes]] = field(default_factory=list, repr=False)
    """Its Redis commands."""

    @property
    def result(self) -> Any:
        """The result as JSON, or its bytes if it is not JSON. If there is none, this fails the test and says why."""
        __tracebackhide__ = True
        if self.result_bytes is None:
            why = self.error.partition("\n")[0] if self.error is not None else self.waiting_for or self.delay
            raise AssertionError(f"{self.job.task} did not succeed: {self.outcome}: {why}") from self.exception
        return decode(self.result_bytes)


@dataclass
class JobRecord:
    """A job in a node's queue. It changes as the node runs."""

    id: str
    task: str
    queue: str
    state: JobState
    attempt: int
    """How many attempts it has spent."""
    parent: str | None
    payload_bytes: bytes = field(repr=False)
    awaited: Ends | None = field(default=None, repr=False)
    error: str | None = None
    """Why its last run failed, why it is parked, or `expired` for a job that has expired."""
    runs: list[Report] = field(default_factory=list, repr=False)
    """Each run of its handler, also those that snoozed or waited."""
    tenant: str | None = None

    @property
    def payload(self) -> Any:
        """The payload as JSON, or its bytes if it is not JSON."""
        return decode(self.payload_bytes)

    @property
    def waiting_for(self) -> str | None:
        """If it is `waiting`, the name of the signal or of the call."""
        return self.runs[-1].waiting_for if self.state == "waiting" else None

    @property
    def result(self) -> Any:
        """The `result` of its last run."""
        __tracebackhide__ = True
        if not self.runs:
            raise AssertionError(f"{self.task} has not run: it is {self.state}")
        return self.runs[-1].result
