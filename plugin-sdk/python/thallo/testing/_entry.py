"""A job as the fake store keeps it."""

from dataclasses import dataclass, field
from datetime import datetime

from .._job import Job
from ._records import JobRecord
from ._rules import DEFAULT_MAX_ATTEMPTS, NewJob
from ._waits import CalledChild, End, History


@dataclass
class FanIn:
    """Gathers the ends of the follow-ups that a `then` job waits for."""

    then: "Entry"
    remaining: int
    ends: list[End] = field(default_factory=list)


@dataclass
class Debounce:
    """When a debounced job is to start, and the latest time to which it can be put off."""

    due: datetime
    latest: datetime


@dataclass(eq=False)
class Entry:
    """A stored job."""

    record: JobRecord
    spec: NewJob
    unique_until: datetime
    expires_at: datetime | None
    debounce: Debounce | None
    """Set until the job first starts. So long, a later job with its key may replace its payload."""
    successor: "Entry | None" = None
    """The debounced job that gets this one's unique key when it ends."""
    history: History = field(default_factory=History)
    counts_toward: FanIn | None = None
    """Set until the job first ends."""
    fan_in: FanIn | None = None
    """For a `then` job, the follow-ups that it comes after."""
    results: list[End] | None = None
    """What `ctx.results()` reads."""
    caller: "tuple[Entry, CalledChild] | None" = None
    """For a child, the job that called it, and what that job knows of it."""
    awaited_signal: str | None = None
    awaited_children: set[CalledChild] = field(default_factory=set)
    """These two say what wakes the job while it is `waiting`."""
    is_in_group: bool = False

    @property
    def max_attempts(self) -> int:
        return self.spec.max_attempts or DEFAULT_MAX_ATTEMPTS

    @property
    def has_ended(self) -> bool:
        return self.record.state in ("succeeded", "dead", "cancelled")

    @property
    def held_groups(self) -> frozenset[tuple[str, str]]:
        """The queue and the group of this job, of the job that called it, and so on."""
        held, entry = set(), self
        while True:
            if entry.spec.group:
                held.add((entry.record.queue, entry.spec.group))
            if entry.caller is None:
                return frozenset(held)
            entry = entry.caller[0]

    def takes_update(self, new: NewJob) -> bool:
        """Whether the debounced job `new`, which has this one's key, may replace its payload."""
        return self.debounce is not None and (self.spec.task, self.spec.tenant) == (new.task, new.tenant)

    def end(self) -> End:
        """How another job reads this one, which has just ended."""
        record = self.record
        if record.state == "succeeded":
            return End(record.id, "succeeded", record.runs[-1].result_bytes or b"")
        return (
            End(record.id, "dead", (record.error or "").encode())
            if record.state == "dead"
            else End(record.id, "cancelled")
        )

    def next_attempt(self) -> Job:
        record, spec = self.record, self.spec
        attempt = record.attempt + 1
        return Job(
            record.id, spec.task, record.queue, attempt, self.max_attempts, spec.group, spec.headers, spec.tenant
        )
