"""Jobs that are stored with this job's success."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypedDict

from ._errors import Duration
from ._host import millis, text, to_bytes, to_json
from ._job import Job

DURATION_FIELDS = ("delay", "timeout", "unique_for", "debounce", "debounce_max", "expires_in")


class _CommonOptions(TypedDict, total=False):
    """The fields that any job of a handler can have. `None` leaves one out."""

    queue: str | None
    group: str | None
    priority: int | None
    exclusive: Literal["cluster", "partition"] | None
    max_attempts: int | None
    timeout: Duration | None
    headers: Mapping[str, str] | None
    tenant: str | None
    cost: int | None
    expires_in: Duration | None
    expires_at: datetime | None


class ChildOptions(_CommonOptions, total=False):
    """The fields of a job, but for those that could make it a duplicate."""

    delay: Duration | None
    run_at: datetime | None


class ThenOptions(_CommonOptions, total=False):
    """The fields of a job, but for when it starts."""

    id: str | None
    unique: str | None
    unique_for: Duration | None


class Options(ThenOptions, ChildOptions, total=False):
    """The fields of a job."""

    debounce: Duration | None
    debounce_max: Duration | None


@dataclass(frozen=True)
class Ends:
    """How many of a job's follow-ups ended in each way."""

    succeeded: int
    dead: int
    cancelled: int
    """Also those that were deleted before they ended."""
    duplicates: int
    """Never stored, because another job had their `id` or `unique` key."""


def follow_up(parent: Job, task: str, payload: object, options: Mapping[str, Any]) -> tuple[str, bytes]:
    """The job as JSON, and its payload. The node checks the fields, and names any that it does not know."""
    if text(task, "a task").startswith("."):
        task = parent.task.partition(".")[0] + task
    job = {"task": task} | {name: _field(name, value) for name, value in options.items() if value is not None}
    return to_json(job, f"the job for {task}").decode(), to_bytes(payload, f"the payload for {task}")


def _field(name: str, value: Any) -> object:
    if name in DURATION_FIELDS:
        return f"{millis(value)}ms"
    if isinstance(value, datetime):
        return value.isoformat()
    return dict(value) if isinstance(value, Mapping) else value
