"""A node's limits, and its checks on names and on the fields of a job, in the node's own words."""

import difflib
import json
import re
import unicodedata
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from .._errors import Invalid, TooLarge
from .._follow_ups import DURATION_FIELDS
from .._timing_rules import timing_fault

MAX_PAYLOAD = 4 << 20
DEFAULT_MAX_ATTEMPTS = 25
LONGEST = timedelta(days=100 * 365)

_MAX_NAME = 256
_MAX_HEADERS = 64 << 10
_MAX_FIELDS = 1 << 20
_NAMES = {"id": "job id", "queue": "queue", "group": "group", "unique": "unique key", "tenant": "tenant"}
_TIMES = ("run_at", "expires_at")
_PRINTABLE = ("job id", "queue", "signal name", "step name", "tenant")
_RANGES = {"priority": range(-(2**31), 2**31), "max_attempts": range(2**32), "cost": range(2**32)}
_FIELDS = ("task", *_NAMES, *DURATION_FIELDS, *_TIMES, *_RANGES, "exclusive", "headers", "results")


@dataclass
class NewJob:
    """A job that has passed the checks."""

    task: str
    payload: bytes = b""
    id: str | None = None
    queue: str | None = None
    group: str | None = None
    delay: timedelta | None = None
    run_at: datetime | None = None
    priority: int = 0
    unique: str | None = None
    unique_for: timedelta | None = None
    exclusive: str | None = None
    max_attempts: int | None = None
    timeout: timedelta | None = None
    headers: dict[str, str] = field(default_factory=dict)
    tenant: str | None = None
    cost: int = 1
    debounce: timedelta | None = None
    debounce_max: timedelta | None = None
    expires_in: timedelta | None = None
    expires_at: datetime | None = None
    results: bool = False


def plugin_of(task: str) -> str:
    return task.partition(".")[0]


def size(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def check_name(what: str, name: str) -> str:
    if not name:
        raise Invalid(f"the {what} is empty")
    if size(name) > _MAX_NAME:
        raise Invalid(f"the {what} is {size(name)} bytes, past the limit of {_MAX_NAME} for a name or key")
    if what in _PRINTABLE and any(unicodedata.category(letter) == "Cc" for letter in name):
        raise Invalid(f"{what} {quoted(name)} holds a control character")
    return name


def check_task(task: str) -> str:
    """Gives the task in full, with `.main` spelled out."""
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", check_name("task", task)):
        raise Invalid(f"task {quoted(task)} is not `plugin.task`, made of letters, digits, `_` and `-`")
    return task if "." in task else check_name("task", f"{task}.main")


def check_size(what: str, value: bytes) -> bytes:
    if len(value) > MAX_PAYLOAD:
        raise TooLarge(f"{what} is {len(value)} bytes, past the limit of {MAX_PAYLOAD} (`limits.payload`)")
    return value


def check_signal(name: str, value: bytes) -> bytes:
    """Gives the value, which the SDK has written as JSON."""
    check_name("signal name", name)
    if value == b"null":
        raise Invalid("a signal's value cannot be `null`, which would read as a timeout")
    return check_size("the signal's value", value)


def parse_job(text: str, payload: bytes, now: datetime, *, is_then: bool = False) -> NewJob:
    """Reads a follow-up as the SDK has written it."""
    if size(text) > _MAX_FIELDS:
        raise TooLarge("the follow-up, without its payload, is past the limit of 1 MiB")
    given = {name: _read_field(name, value) for name, value in json.loads(text).items()}
    job = NewJob(**given)
    job.payload = check_size("the payload", payload)
    header_bytes = sum(size(name) + size(value) for name, value in job.headers.items())
    faults = {
        "give `delay` or `run_at`, not both": job.delay is not None and job.run_at is not None,
        "`run_at` is past the limit of 100 years from now": job.run_at is not None and job.run_at > now + LONGEST,
        "an exclusive job has no group: give `exclusive` or `group`, not both": job.exclusive and job.group,
        "`unique_for` needs a `unique` key": job.unique_for is not None and job.unique is None,
        "`expires_at` is past the limit of 100 years from now": (job.expires_at or now) > now + LONGEST,
        "only a `then` job takes `results`": job.results and not is_then,
        "`cost` must be at least 1": job.cost == 0,
        "`max_attempts` must be at least 1": job.max_attempts == 0,
        "`timeout` must be longer than zero": job.timeout == timedelta(0),
        f"a header's name is past the limit of {_MAX_NAME} bytes for a name or key": any(
            size(name) > _MAX_NAME for name in job.headers
        ),
        f"the headers are {header_bytes} bytes, past the limit of {_MAX_HEADERS}": header_bytes > _MAX_HEADERS,
    }
    for fault, applies in faults.items():
        if applies:
            raise Invalid(fault)
    if contradiction := timing_fault(given, now):
        raise Invalid(contradiction)
    return job


def _read_field(name: str, value: Any) -> Any:
    if name not in _FIELDS:
        hint = "".join(f"; did you mean `{near}`?" for near in difflib.get_close_matches(name, _FIELDS, 1))
        raise Invalid(f"unknown field `{name}`{hint}")
    if name == "task":
        return check_task(value)
    if name in _NAMES and type(value) in (str, int):
        return check_name(_NAMES[name], str(value))
    if name in DURATION_FIELDS:
        return _duration(value)
    if name in _RANGES and type(value) is int and value in _RANGES[name]:
        return value
    if name in _TIMES:
        return _time(value)
    if name == "results" and type(value) is bool:
        return value
    if name == "exclusive" and value in ("cluster", "partition"):
        return value
    if name == "headers" and isinstance(value, dict) and all(type(it) in (str, int, float) for it in value.values()):
        return {header: str(text) for header, text in value.items()}
    raise Invalid(f"`{name}` cannot be {json.dumps(value)}")


def _duration(text: str) -> timedelta:
    milliseconds = int(text.removesuffix("ms"))
    if milliseconds > LONGEST // timedelta(milliseconds=1):
        raise Invalid(f"{quoted(text)} is past the limit of 100 years")
    return timedelta(milliseconds=milliseconds)


def _time(text: Any) -> datetime:
    fault = Invalid(f"{quoted(text)} is not an RFC 3339 time with an offset, such as 2027-01-31T09:00:00Z")
    try:
        time = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        raise fault from None
    if time.utcoffset() is None:
        raise fault
    return time.astimezone(UTC)
