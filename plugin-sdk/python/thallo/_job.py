"""What a handler knows of its job."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Job:
    """A job, without its payload."""

    id: str
    """The same on every attempt, so it can serve as an idempotency key."""
    task: str
    queue: str
    attempt: int
    """From 1."""
    max_attempts: int
    group: str | None
    headers: Mapping[str, str]
    tenant: str | None = None
    """Whose job it is."""


def read_job(info: Any, tenant: str | None) -> Job:
    """`info` is the record of that name in the WIT."""
    return Job(info.id, info.task, info.queue, info.attempt, info.max_attempts, info.group, dict(info.headers), tenant)
