"""A job as the fake store keeps it."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from .._job import Job
from ._records import JobRecord
from ._rules import DEFAULT_MAX_ATTEMPTS, NewJob


@dataclass
class Wait:
    """Counts the ends of the follow-ups that a `then` job waits for."""

    then: "Entry"
    remaining: int
    ends: Counter[str] = field(default_factory=Counter)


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
    steps: dict[str, bytes] = field(default_factory=dict)
    counts_toward: Wait | None = None
    is_in_group: bool = False

    @property
    def max_attempts(self) -> int:
        return self.spec.max_attempts or DEFAULT_MAX_ATTEMPTS

    @property
    def has_ended(self) -> bool:
        return self.record.state in ("succeeded", "dead", "cancelled")

    def takes_update(self, new: NewJob) -> bool:
        """Whether the debounced job `new`, which has this one's key, may replace its payload."""
        return self.debounce is not None and (self.spec.task, self.spec.tenant) == (new.task, new.tenant)

    def next_attempt(self) -> Job:
        record, spec = self.record, self.spec
        attempt = record.attempt + 1
        return Job(
            record.id, spec.task, record.queue, attempt, self.max_attempts, spec.group, spec.headers, spec.tenant
        )
