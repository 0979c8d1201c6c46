"""A job as a producer writes it: checked by the node's own rules, and encoded once."""

import copy
import re
import secrets
import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from typing import Any, Generic, Literal, Self, TypedDict, Unpack, overload
from uuid import UUID

from .. import _json, _timing_rules
from .._typed_task import P, PayloadOf, Result_co, Task
from ._durations import LONGEST, Duration, to_period, to_text
from ._errors import Refused

NO_PAYLOAD: Any = object()

_MAX_NAME_BYTES = 256
_MAX_HEADERS_BYTES = 64 << 10
# No node's `limits.payload` can be higher.
_MAX_PAYLOAD_BYTES = 128 << 20
# Rust takes more characters for letters than Python does, such as vowel signs, so the node judges those.
_TASK = re.compile(r"(?:[\w-]|[^\x00-\xa0\s])+(?:\.(?:[\w-]|[^\x00-\xa0\s])+)*")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_ULID_DIGITS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
_ULID_PAIRS = [high + low for high in _ULID_DIGITS for low in _ULID_DIGITS]

Key = str | int | UUID


class JobFields(TypedDict, total=False):
    """The fields of a job. `None` leaves one out."""

    id: Key | None
    queue: str | None
    group: Key | None
    delay: Duration | None
    run_at: datetime | None
    priority: int | None
    unique: Key | None
    unique_for: Duration | None
    exclusive: Literal["cluster", "partition"] | None
    max_attempts: int | None
    timeout: Duration | None
    headers: Mapping[str, str] | None
    tenant: Key | None
    cost: int | None
    debounce: Duration | None
    debounce_max: Duration | None
    expires_in: Duration | None
    expires_at: datetime | None


class NewJob(Generic[Result_co]):
    """A job for `enqueue_all`. It takes what `enqueue` takes, and raises `Refused` if the job is wrong."""

    __slots__ = ("_headers", "_headers_member", "_members", "decode", "id", "queue", "task", "unique")

    @overload
    def __init__(self, task: Task[None, Result_co], **fields: Unpack[JobFields]) -> None: ...
    @overload
    def __init__(self, task: Task[P, Result_co], payload: PayloadOf[P], **fields: Unpack[JobFields]) -> None: ...
    @overload
    def __init__(self: "NewJob[Any]", task: str, payload: object = ..., **fields: Unpack[JobFields]) -> None: ...
    def __init__(self, task: Task[Any, Any] | str, payload: object = NO_PAYLOAD, **fields: Any) -> None:
        name, decode = (task.name, task.decode) if isinstance(task, Task) else (task, None)
        try:
            job: dict[str, Any] = {"task": _task_name(name)} | _check_fields(fields)
            self.id: str | None = job.pop("id", None)
            self._set_headers(job.pop("headers", {}))
            # The text between the job's braces, but for its id and its headers.
            self._members = _json.encode(job)[1:-1] + _payload_member(payload)
        except Refused as error:
            raise Refused(f"the job for {name!r} is refused: {error}") from None
        self.task: str = name
        self.decode: Callable[[bytes], Result_co] | None = decode
        self.queue: str = job.get("queue", "default")
        self.unique: str | None = job.get("unique")

    def with_id(self) -> Self:
        """This job if it has an id, and otherwise a copy with a new one."""
        if self.id is not None:
            return self
        job = copy.copy(self)
        job.id = new_ulid()
        return job

    def with_trace(self, trace: Mapping[str, str]) -> Self:
        """A copy with the headers `trace`, unless this job has a trace of its own, or its headers have no room."""
        if not trace or any(name.lower() == "traceparent" for name in self._headers):
            return self
        # A `tracestate` belongs to its `traceparent`.
        headers = {name: it for name, it in self._headers.items() if name.lower() != "tracestate"} | dict(trace)
        if _headers_size(headers) > _MAX_HEADERS_BYTES:
            return self
        job = copy.copy(self)
        job._set_headers(headers)
        return job

    def to_json(self) -> bytes:
        """The job as the API and the sources take it."""
        if self.id is None:
            return b"{%b%b}" % (self._members, self._headers_member)
        return b'{"id":%b,%b%b}' % (_json.encode(self.id), self._members, self._headers_member)

    @property
    def size(self) -> int:
        """About how many bytes its JSON has."""
        return len(self._members) + len(self._headers_member) + len(self.id or "") + len('{"id":"",},')

    def __repr__(self) -> str:
        return f"NewJob({self.task!r}, id={self.id!r})"

    def _set_headers(self, headers: dict[str, str]) -> None:
        self._headers = headers
        self._headers_member = b',"headers":%b' % _json.encode(headers) if headers else b""


def new_ulid() -> str:
    number = time.time_ns() // 1_000_000 << 80 | secrets.randbits(80)
    return "".join([_ULID_PAIRS[number >> shift & 1023] for shift in range(120, -1, -10)])


def full_name(task: Task[Any, Any] | str) -> str:
    """A task as a node shows it."""
    name = task.name if isinstance(task, Task) else task
    return name if "." in name else f"{name}.main"


def id_conflict(id: str, other_task: str) -> str:
    """Why a job is not stored under its id, in the node's words."""
    return f"the id {id} belongs to a job of another task, {other_task}: give this job an id of its own"


def check_id(id: Key) -> str:
    return printable_key(id, "the job's id")


def _payload_member(payload: object) -> bytes:
    if payload is NO_PAYLOAD:
        return b""
    raw = bytes(payload) if isinstance(payload, bytes | bytearray) else None
    try:
        data = _json.encode(payload) if raw is None else raw
    except ValueError as error:
        raise Refused(f"the payload does not encode: {error}") from None
    if len(data) > _MAX_PAYLOAD_BYTES:
        raise Refused(f"the payload is {len(data)} bytes, past the highest `limits.payload` of {_MAX_PAYLOAD_BYTES}")
    return b',"payload":%b' % data if raw is None else b',"payload_base64":"%b"' % b64encode(data)


def _check_fields(given: Mapping[str, object]) -> dict[str, Any]:
    for name in given:
        if name not in _CHECKS:
            hint = "".join(f"; did you mean `{near}`?" for near in get_close_matches(name, _CHECKS, n=1))
            raise Refused(f"a job has no field `{name}`{hint}")
    fields = {name: _CHECKS[name](value, f"`{name}`") for name, value in given.items() if value is not None}
    for one, other in (("delay", "run_at"), ("exclusive", "group")):
        if one in fields and other in fields:
            raise Refused(f"give `{one}` or `{other}`, not both")
    if "unique_for" in fields and "unique" not in fields:
        raise Refused("`unique_for` needs a `unique` key")
    if fields.get("timeout") == timedelta(0):
        raise Refused("`timeout` must be longer than zero")
    if fields.keys() & _timing_rules.FIELDS and (fault := _timing_rules.timing_fault(fields, datetime.now(UTC))):
        raise Refused(fault)
    return {name: to_text(value) if isinstance(value, timedelta) else value for name, value in fields.items()}


def _task_name(value: object) -> str:
    name = _key(_text(value, "the task"), "the task")
    if not _TASK.fullmatch(name):
        raise Refused("the task is not `plugin.task`, made of letters, digits, `_` and `-`")
    return name


def _text(value: object, what: str) -> str:
    return _json.check_text(value, what, Refused)


def _key(value: object, what: str) -> str:
    if isinstance(value, int) and not isinstance(value, bool):
        value = str(int(value))
    key = _text(str(value) if isinstance(value, UUID) else value, what)
    if not key:
        raise Refused(f"{what} is empty")
    if (size := len(key.encode())) > _MAX_NAME_BYTES:
        raise Refused(f"{what} is {size} bytes, past the limit of {_MAX_NAME_BYTES} for a name or key")
    return key


def printable_key(value: object, what: str) -> str:
    key = _key(value, what)
    if _CONTROL.search(key):
        raise Refused(f"{what} holds a control character")
    return key


def _time(value: object, what: str) -> datetime:
    if not isinstance(value, datetime):
        raise Refused(f"{what} must be a datetime, not {type(value).__name__}")
    if value.utcoffset() is None:
        raise Refused(f"{what} has no time zone: use one such as datetime.now(UTC)")
    if value - datetime.now(UTC) > LONGEST:
        raise Refused(f"{what} is past the limit of 100 years from now")
    return value


def _whole_number(lowest: int, highest: int) -> Callable[[object, str], int]:
    def check(value: object, what: str) -> int:
        if isinstance(value, bool) or not isinstance(value, int) or not lowest <= value <= highest:
            raise Refused(f"{what} must be a whole number from {lowest} to {highest}, not {value!r}")
        return value

    return check


def _scope(value: object, what: str) -> object:
    if value not in ("cluster", "partition"):
        raise Refused(f'{what} must be "cluster" or "partition", not {value!r}')
    return value


def _headers(value: object, what: str) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise Refused(f"{what} must be a mapping, not {type(value).__name__}")
    headers = {_text(name, "a header's name"): _text(it, f"the header {name!r}") for name, it in value.items()}
    if any(len(name.encode()) > _MAX_NAME_BYTES for name in headers):
        raise Refused(f"a header's name is past the limit of {_MAX_NAME_BYTES} bytes")
    if (size := _headers_size(headers)) > _MAX_HEADERS_BYTES:
        raise Refused(f"the headers are {size} bytes, past the limit of {_MAX_HEADERS_BYTES}")
    return headers


def _headers_size(headers: Mapping[str, str]) -> int:
    return sum(len((name + value).encode()) for name, value in headers.items())


_CHECKS: dict[str, Callable[[object, str], object]] = {
    "id": printable_key,
    "queue": printable_key,
    "group": _key,
    "delay": to_period,
    "run_at": _time,
    "priority": _whole_number(-(2**31), 2**31 - 1),
    "unique": _key,
    "unique_for": to_period,
    "exclusive": _scope,
    "max_attempts": _whole_number(1, 2**32 - 1),
    "timeout": to_period,
    "headers": _headers,
    "tenant": printable_key,
    "cost": _whole_number(1, 2**32 - 1),
    "debounce": to_period,
    "debounce_max": to_period,
    "expires_in": to_period,
    "expires_at": _time,
}
