"""The JSON that a node and an application exchange."""

import base64
import json
from dataclasses import dataclass, fields
from http import HTTPStatus
from typing import Any

from .._follow_ups import Ends
from .._job import Job

VERSION = 1

Answer = dict[str, Any]
"""How an attempt ended, in the form that the node reads."""


class Refusal(Exception):
    """A request that runs no handler. The node quotes the one line of text in the job's error."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class Delivery:
    """One attempt at a job."""

    job: Job
    parent: str | None
    awaited: Ends | None
    payload: bytes


def full_name(task: str) -> str:
    """`billing` alone means `billing.main`."""
    return task if "." in task else f"{task}.main"


def parse_delivery(body: bytes) -> Delivery:
    try:
        request = json.loads(body)
        if (version := _field(request, "version", int)) != VERSION:
            reason = f"the request has version {version}, and this receiver reads {VERSION}: upgrade the thallo package"
            raise Refusal(HTTPStatus.BAD_REQUEST, reason)
        job = _field(request, "job", dict)
        awaited = _field(job, "awaited", dict | None)
        return Delivery(
            job=Job(
                id=_field(job, "id", str),
                task=_field(job, "task", str),
                queue=_field(job, "queue", str),
                attempt=_field(job, "attempt", int),
                max_attempts=_field(job, "max_attempts", int),
                group=_field(job, "group", str | None),
                headers=_field(job, "headers", dict),
                tenant=_field(job, "tenant", str | None),
            ),
            parent=_field(job, "parent", str | None),
            awaited=None if awaited is None else Ends(*(_field(awaited, end.name, int) for end in fields(Ends))),
            payload=read_bytes(request, "payload"),
        )
    except (TypeError, ValueError, RecursionError) as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"the body is not a job from Thallo: {error}") from None


def read_bytes(message: object, name: str) -> bytes:
    """The bytes of a message's `NAME_text` or `NAME_base64`."""
    if (encoded := _field(message, f"{name}_base64", str | None)) is not None:
        return base64.b64decode(encoded, validate=True)
    return str(_field(message, f"{name}_text", str)).encode()


def write_bytes(name: str, data: bytes) -> dict[str, str]:
    """The field that carries these bytes exactly."""
    try:
        return {f"{name}_text": data.decode()}
    except UnicodeDecodeError:
        return {f"{name}_base64": base64.b64encode(data).decode()}


def _field(message: object, name: str, kind: Any) -> Any:
    value = message.get(name) if isinstance(message, dict) else None
    if not isinstance(value, kind) or isinstance(value, bool):
        raise TypeError(f"`{name}` is missing or has the wrong type")
    return value
