"""Jobs that are stored with this job's success."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypedDict

from ._errors import Duration
from ._host import millis, to_json


class ThenOptions(TypedDict, total=False):
    """The fields of a job, but for when it starts. `None` leaves one out."""

    id: str | None
    queue: str | None
    group: str | None
    priority: int | None
    unique: str | None
    unique_for: Duration | None
    exclusive: Literal["cluster", "partition"] | None
    max_attempts: int | None
    timeout: Duration | None
    headers: Mapping[str, str] | None


class Options(ThenOptions, total=False):
    """The fields of a job."""

    delay: Duration | None
    run_at: datetime | None


@dataclass(frozen=True)
class Ends:
    """How many of a job's follow-ups ended in each way."""

    succeeded: int
    dead: int
    cancelled: int
    """Also those that were deleted before they ended."""
    duplicates: int
    """Never stored, because another job had their `id` or `unique` key."""


def job_json(task: str, options: Mapping[str, Any]) -> str:
    """The node checks the fields, and names any that it does not know."""
    job = {"task": task} | {name: _field(name, value) for name, value in options.items() if value is not None}
    return to_json(job, f"the job for {task}").decode()


def _field(name: str, value: Any) -> object:
    if name in ("delay", "timeout", "unique_for"):
        return f"{millis(value)}ms"
    if isinstance(value, datetime):
        return value.isoformat()
    return dict(value) if isinstance(value, Mapping) else value
