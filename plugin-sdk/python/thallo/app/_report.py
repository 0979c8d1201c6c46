"""An answer in the form that a test wants."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from .._errors import Invalid
from .._host import from_json
from ._protocol import Answer, read_bytes


@dataclass(frozen=True)
class Report:
    """How an attempt ended. A result or a payload is its JSON's value, or bytes if it is not JSON."""

    outcome: Literal["succeeded", "retry", "fatal", "snooze", "throttle", "unknown_task"]
    result: Any
    error: str | None
    after: timedelta | None
    """The delay of a `Snooze` or a `Throttle`, or of a `Retry` that has one."""
    follow_ups: list[dict[str, Any]]
    """Each has its `task`, `id` and `payload`, and the other fields that the handler gave it."""
    then: dict[str, Any] | None
    log: list[dict[str, str]]
    """Each line has a `level` and a `message`."""


def to_report(answer: Answer) -> Report:
    return Report(
        outcome=answer["outcome"],
        result=_value(answer, "result") if answer["outcome"] == "succeeded" else None,
        error=answer.get("error"),
        after=timedelta(milliseconds=answer["after_ms"]) if "after_ms" in answer else None,
        follow_ups=[_job(job) for job in answer.get("follow_ups", [])],
        then=_job(answer["then"]) if "then" in answer else None,
        log=answer["log"],
    )


def _job(job: dict[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in job.items() if not name.startswith("payload_")}
    return fields | {"payload": _value(job, "payload")}


def _value(message: dict[str, Any], name: str) -> Any:
    data = read_bytes(message, name)
    try:
        return from_json(data, name)
    except Invalid:
        return data
