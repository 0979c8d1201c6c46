"""What a node shows, as typed records. Fields that a newer node adds are ignored."""

import json
import re
from base64 import b64decode
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from ._durations import to_duration

JobState = Literal["scheduled", "ready", "running", "waiting", "retrying", "parked", "succeeded", "dead", "cancelled"]
WaitReason = Literal[
    "time",
    "debounce",
    "unique_key",
    "follow_ups",
    "signal",
    "children",
    "group",
    "queue_paused",
    "tenant_paused",
    "throttle",
    "tenant_concurrency",
    "tenant_rate",
    "partition_rate",
    "barrier",
    "no_node",
    "worker",
]
Overlap = Literal["skip", "queue", "allow"]
Missed = Literal["once", "all", "skip"]
Json = dict[str, Any]

_DECODER = json.JSONDecoder()
_PUNCTUATION = re.compile(r"[\s,:]*")


@dataclass(frozen=True)
class Failure:
    """One failed attempt."""

    attempt: int
    at: datetime
    error: str


@dataclass(frozen=True)
class Usage:
    """What one attempt used of its node."""

    attempt: int
    cpu_micros: int
    host_wait_micros: int
    """How long the handler waited in its node: for servers, for the store, or in a sleep."""
    peak_memory_bytes: int
    """The size of the instance's memory, which earlier jobs of a warm instance may have made grow."""


@dataclass(frozen=True)
class LogLine:
    attempt: int
    at: datetime
    level: str
    message: str


@dataclass(frozen=True)
class Progress:
    done: int
    total: int


@dataclass(frozen=True)
class WaitingFor:
    """What keeps a job from starting."""

    reason: WaitReason
    message: str
    """The same as a sentence, with what would let the job start."""
    job: str | None
    """The id of the job that has to end first."""
    until: datetime | None
    """When the wait ends, if that is known."""


@dataclass(frozen=True)
class Signal:
    """A value that was sent to a job."""

    name: str
    at: datetime
    value: Any


@dataclass(frozen=True)
class SignalReceipt:
    """A node's answer to a signal."""

    id: str
    name: str
    duplicate: bool
    """Whether the job already had a signal with the caller's `key`, so that this one added nothing."""


@dataclass(frozen=True)
class Call:
    """The children that a job started under one name."""

    name: str
    count: int
    first: list[str]
    """The ids of the first 100. `jobs(parent=..)` finds them all."""


@dataclass(frozen=True)
class Job:
    """A job as it stood when it was read. A payload, a result or a step is plain JSON, or else `bytes`."""

    id: str
    task: str
    queue: str
    state: JobState
    attempt: int
    error: str | None
    payload: Any = field(repr=False)
    result: Any = field(repr=False)
    group: str | None = field(repr=False)
    priority: int = field(repr=False)
    unique: str | None = field(repr=False)
    unique_for: timedelta | None = field(repr=False)
    exclusive: str | None = field(repr=False)
    max_attempts: int | None = field(repr=False)
    timeout: timedelta | None = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    node: str | None = field(repr=False)
    plugin_digest: str | None = field(repr=False)
    parent: str | None = field(repr=False)
    follow_ups: Json | None = field(repr=False)
    awaited: dict[str, int] | None = field(repr=False)
    progress: Progress | None = field(repr=False)
    enqueued_at: datetime = field(repr=False)
    run_at: datetime | None = field(repr=False)
    started_at: datetime | None = field(repr=False)
    finished_at: datetime | None = field(repr=False)
    usage: list[Usage] = field(repr=False)
    """What its latest attempts used, oldest first."""
    failures: list[Failure] = field(repr=False)
    log: list[LogLine] = field(repr=False)
    steps: dict[str, Any] = field(repr=False)
    """The saved steps' results by name. Only `job` reads them; they are empty in a listing."""
    tenant: str | None = field(default=None, repr=False)
    cost: int | None = field(default=None, repr=False)
    debounce: timedelta | None = field(default=None, repr=False)
    debounce_max: timedelta | None = field(default=None, repr=False)
    expires_in: timedelta | None = field(default=None, repr=False)
    expires_at: datetime | None = field(default=None, repr=False)
    """When it expires, also if it was given `expires_in`."""
    waiting_for: WaitingFor | None = field(default=None, repr=False)
    """Why a job that has not ended is not running. Only `job` reads it; it is `None` in a listing."""
    signals: list[Signal] = field(default_factory=list, repr=False)
    """The signals that it was sent. Only `job` reads them, and `calls`; they are empty in a listing."""
    calls: list[Call] = field(default_factory=list, repr=False)

    @property
    def has_ended(self) -> bool:
        return self.state in ("succeeded", "dead", "cancelled")


@dataclass(frozen=True)
class ScheduledRun:
    tick: datetime
    enqueued_at: datetime
    job: str


@dataclass(frozen=True)
class Schedule:
    name: str
    cron: str
    zone: str
    task: str
    queue: str
    active: bool
    """Whether a live leader runs it."""
    skipped: int
    """How many ticks made no job, because the last one had not ended."""
    next_run: datetime | None
    """`None` while it is paused."""
    last_run: ScheduledRun | None
    origin: Literal["file", "store"]
    """`file` if it is in a node's configuration, and `store` if it was set at run time."""
    paused: bool
    overlap: Overlap | None
    """`None` for a schedule from a file, as are `missed` and `job`."""
    missed: Missed | None
    job: Json | None = field(repr=False)
    """The job that each tick enqueues, as JSON."""


@dataclass(frozen=True)
class Tenant:
    """One tenant of one queue."""

    queue: str
    tenant: str
    backlog: int
    """How many of its jobs have not ended and are not running."""
    ready: int
    """How many of those wait only for its turn and its limits."""
    running: int
    waiting_since: datetime | None
    """When its next job was due."""
    concurrency: int | None
    """Its own limit, or else that of the partition's `per_tenant`. So is `rate`."""
    rate: str | None
    weight: int
    overridden: bool
    """Whether `limit_tenant` has set any of those three."""
    paused: bool
    paused_until: datetime | None
    """`None` for a pause that lasts until it is resumed."""
    throttled_until: datetime | None


@dataclass(frozen=True)
class Event:
    """Something that happened in the cluster. One whose `kind` and `event` are "missed" marks a gap."""

    kind: str
    event: str
    at: datetime
    id: str | None = None
    task: str | None = None
    queue: str | None = None
    group: str | None = None
    attempt: int | None = None
    progress: Progress | None = None
    node: str | None = None
    plugin: str | None = None
    detail: str | None = None
    token: str | None = None
    """For an operator's action over HTTP, the name of the token that it came with."""


def read_job(shown: Json) -> Job:
    plain = ("error", "group", "unique", "exclusive", "max_attempts", "node", "plugin_digest", "parent")
    converted: Json = {
        **{name: shown[name] for name in ("id", "task", "queue", "state", "attempt", "priority", "headers")},
        **{name: shown.get(name) for name in (*plain, "follow_ups", "awaited", "tenant", "cost")},
        **{name: read_value(shown, name) for name in ("payload", "result")},
        **{
            name: read_period(shown, name)
            for name in ("unique_for", "timeout", "debounce", "debounce_max", "expires_in")
        },
        **{name: read_time(shown, name) for name in ("run_at", "started_at", "finished_at", "expires_at")},
    }
    return Job(
        **converted,
        enqueued_at=_time(shown["enqueued_at"]),
        progress=_progress(shown),
        waiting_for=_waiting_for(shown),
        usage=[_usage(it) for it in shown.get("usage", [])],
        failures=[Failure(it["attempt"], _time(it["at"]), it["error"]) for it in shown["failures"]],
        log=[LogLine(it["attempt"], _time(it["at"]), it["level"], it["message"]) for it in shown["log"]],
        steps={step["name"]: read_value(step, "result") for step in shown.get("steps", [])},
        signals=[Signal(it["name"], _time(it["at"]), read_value(it, "value")) for it in shown.get("signals", [])],
        calls=[Call(it["name"], it["count"], it["first"]) for it in shown.get("calls", [])],
    )


def read_schedule(shown: Json) -> Schedule:
    last = shown.get("last_run")
    required = ("name", "origin", "cron", "zone", "task", "queue", "active", "paused", "skipped")
    plain: Json = {name: shown[name] for name in required} | {it: shown.get(it) for it in ("overlap", "missed", "job")}
    return Schedule(
        **plain,
        next_run=read_time(shown, "next_run"),
        last_run=ScheduledRun(_time(last["tick"]), _time(last["enqueued_at"]), last["job"]) if last else None,
    )


def read_tenant(shown: Json) -> Tenant:
    required = ("queue", "tenant", "backlog", "ready", "running", "weight", "overridden", "paused")
    converted: Json = {
        **{name: shown[name] for name in required},
        **{name: shown.get(name) for name in ("concurrency", "rate")},
        **{name: read_time(shown, name) for name in ("waiting_since", "paused_until", "throttled_until")},
    }
    return Tenant(**converted)


def read_event(shown: Json) -> Event:
    names = ("id", "task", "queue", "group", "attempt", "node", "plugin", "detail", "token")
    plain = {name: shown.get(name) for name in names}
    return Event(shown["kind"], shown["event"], _time(shown["at"]), progress=_progress(shown), **plain)


def read_value(shown: Json, name: str) -> Any:
    """A payload or a result: its JSON if it is that, None if it is empty, and otherwise its bytes."""
    return shown[name] if name in shown else _encoded_bytes(shown, name) or None


def read_result_bytes(job_json: str) -> bytes:
    """A node shows a result that is valid JSON as that JSON. Its text is cut out, since decoding it would change it."""
    if (encoded := _encoded_bytes(json.loads(job_json), "result")) is not None:
        return encoded
    end = job_json.index("{") + 1
    while job_json[start := _skip_punctuation(job_json, end)] != "}":
        name, end = _DECODER.raw_decode(job_json, start)
        start = _skip_punctuation(job_json, end)
        _, end = _DECODER.raw_decode(job_json, start)
        if name == "result":
            return job_json[start:end].encode()
    return b""


def read_time(shown: Json, name: str) -> datetime | None:
    return _time(shown[name]) if shown.get(name) else None


def read_period(shown: Json, name: str) -> timedelta | None:
    return to_duration(shown[name], name) if shown.get(name) else None


def _encoded_bytes(shown: Json, name: str) -> bytes | None:
    if (text := shown.get(f"{name}_text")) is not None:
        return str.encode(text)
    base64 = shown.get(f"{name}_base64")
    return None if base64 is None else b64decode(base64)


def _skip_punctuation(text: str, start: int) -> int:
    return match.end() if (match := _PUNCTUATION.match(text, start)) else start


def _usage(shown: Json) -> Usage:
    return Usage(shown["attempt"], shown["cpu_micros"], shown["host_wait_micros"], shown["peak_memory_bytes"])


def _progress(shown: Json) -> Progress | None:
    return Progress(progress["done"], progress["total"]) if (progress := shown.get("progress")) else None


def _waiting_for(shown: Json) -> WaitingFor | None:
    wait = shown.get("waiting_for")
    return WaitingFor(wait["reason"], wait["message"], wait.get("job"), read_time(wait, "until")) if wait else None


_time = datetime.fromisoformat
