"""What the clients' methods do, as the generators that `_requests` describes."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, TypedDict

import httpx

from .._typed_task import Task
from ._durations import Duration, to_seconds
from ._errors import Conflict, JobCancelled, JobDead, NotFound, Refused, ResultTimeout, ThalloError
from ._new_job import Key, NewJob, check_id, full_name, id_conflict, new_ulid
from ._records import Job, JobState, Json, read_job, read_result_bytes
from ._requests import Backoff, Operation, Pause, Request, exchange, path_segment, send_once
from ._settings import LONGEST_RETRY_SECONDS, Settings

# A load balancer usually gives up on a silent request after 60 seconds.
_LONGEST_WAIT_SECONDS = 30
# An outbox's feeder looks ten times a second.
_POLL_SECONDS = 0.1
_PAGE_SIZE = 200
# The node sends a comment every 15 seconds on a quiet stream of events.
_STREAM_SILENCE_SECONDS = 40

Action = Literal["cancel", "retry", "delete"]


class JobFilters(TypedDict, total=False):
    state: JobState | Sequence[JobState] | None
    queue: str | None
    task: str | Task[Any, Any] | None
    group: Key | None
    tenant: Key | None
    parent: Key | None
    since: datetime | Duration | None
    contains: str | None
    digest: str | None
    cause: str | None


class EventFilters(TypedDict, total=False):
    kind: str | Sequence[str] | None
    event: str | Sequence[str] | None
    id: Key | None
    queue: str | None
    task: str | Task[Any, Any] | None
    group: Key | None
    node: str | None


@dataclass(frozen=True, slots=True)
class Receipt:
    """What a handle knows of its job."""

    id: str
    duplicate: bool | None = False
    """None for a job in an outbox, which no node has seen yet."""
    decode: Callable[[bytes], Any] | None = None
    may_be_absorbed: bool = False
    """The job is in an outbox and has a `unique` key, so it may never be stored under its id."""
    other_task: str | None = None
    """The task of the job that holds this one's `unique` key, if it is another task."""
    unconfirmed_task: str | None = None
    """The task of an outbox's job whose id the caller chose, since a job of another task may have that id."""


def store(settings: Settings, jobs: Sequence[NewJob[Any]], retry_for: float) -> Operation[list[Receipt | Conflict]]:
    """Sends jobs in one request. Each must have an id. A job's conflict is returned, since the others are stored."""
    is_lone = len(jobs) == 1

    def read(response: httpx.Response) -> list[Receipt | Conflict]:
        answer = response.json()
        if response.is_success:
            receipts = [answer] if is_lone else answer
        elif is_lone:
            return [Conflict(answer["error"]["message"])]
        elif (receipts := answer.get("jobs")) is None:
            raise Conflict(answer["error"]["message"])
        return [_read_receipt(receipt, job) for job, receipt in zip(jobs, receipts, strict=True)]

    body = jobs[0].to_json() if is_lone else b"[%b]" % b",".join([job.to_json() for job in jobs])
    headers = {"content-type": "application/json", "idempotency-key": new_ulid()}
    request = Request("POST", "/v1/jobs", body=body, headers=headers, reads_conflict=True)
    try:
        return (yield from exchange(settings, request, read, Backoff(retry_for)))
    except ThalloError as error:
        if error.may_have_acted:
            error.in_doubt = list(jobs)
        raise


def job(settings: Settings, id: Key) -> Operation[Job]:
    return exchange(settings, Request("GET", job_path(id)), _read_job)


def page(settings: Settings, query: Mapping[str, str], cursor: str | None) -> Operation[tuple[list[Job], str | None]]:
    def read(response: httpx.Response) -> tuple[list[Job], str | None]:
        answer = response.json()
        return [read_job(shown) for shown in answer["jobs"]], answer.get("next")

    query = {**query, "limit": str(_PAGE_SIZE)} | ({"cursor": cursor} if cursor else {})
    return exchange(settings, Request("GET", "/v1/jobs", query), read)


def open_events(settings: Settings, query: Mapping[str, str], *, is_reconnect: bool) -> Operation[httpx.Response]:
    """Gives the response, whose body is still to be read. A stream that was open outlasts a node's restart."""
    if is_reconnect:
        yield Pause(_POLL_SECONDS)
    request = Request("GET", "/v1/events", query, wait=_STREAM_SILENCE_SECONDS, is_stream=True)
    backoff = Backoff(LONGEST_RETRY_SECONDS if is_reconnect else settings.retry_for)
    return (yield from exchange(settings, request, _expect_event_stream, backoff))


def is_event_stream(response: httpx.Response) -> bool:
    return response.is_success and response.headers.get("content-type", "").startswith("text/event-stream")


def result(settings: Settings, receipt: Receipt, timeout: Duration | None) -> Operation[Any]:
    seconds = math.inf if timeout is None else to_seconds(timeout, "`timeout`")
    if receipt.other_task is not None:
        holder = f"job {receipt.id} of another task, {receipt.other_task}"
        raise Conflict(f"{holder}, holds that unique key, so there is no result to wait for")
    if receipt.may_be_absorbed and seconds == math.inf:
        raise Refused("give a timeout: an outbox's job is never stored if another job holds its `unique` key")
    deadline, path = time.monotonic() + seconds, job_path(receipt.id)
    found: Job | None = None
    while True:
        started = time.monotonic()
        wait = min(max(deadline - started, 0), _LONGEST_WAIT_SECONDS)
        request = Request("GET", path)
        # The job's task is checked before any wait, so that no caller waits for another task's job to end.
        if receipt.unconfirmed_task is None or found is not None:
            request = request.waiting(wait)
        try:
            found, text = yield from _wait_once(settings, request, deadline)
        except NotFound:
            if receipt.duplicate is not None or found is not None:
                raise
        else:
            if receipt.unconfirmed_task not in (None, found.task):
                raise Conflict(id_conflict(found.id, found.task))
            if found.has_ended:
                return _outcome(found, text, receipt.decode)
        if time.monotonic() >= deadline:
            raise ResultTimeout(f"job {receipt.id} has not ended after {seconds:g} s: {_standing(found, receipt)}")
        # The answer comes at once if the job is still in its outbox, or if the node is stopping.
        yield Pause(max(min(started + _POLL_SECONDS, deadline) - time.monotonic(), 0))


def amend(settings: Settings, id: Key, action: Action) -> Operation[None]:
    """These routes take no Idempotency-Key. So after a lost reply, the job shows whether the change was made."""
    path = job_path(id)
    request = Request("DELETE", path) if action == "delete" else Request("POST", f"{path}/{action}")
    backoff, look = Backoff(settings.retry_for), Request("GET", path)
    # A retried job can be dead again a moment later, and then only a comparison shows that it has run.
    before = (yield from exchange(settings, look, _read_job, backoff)) if action == "retry" else None
    backoff.may_have_acted = may_still_arrive = False
    while True:
        try:
            if not may_still_arrive:
                yield from send_once(settings, request, lambda response: response.json()["was"])
                return
        except ThalloError as error:
            failure = error
        is_suspect = backoff.may_have_acted and isinstance(failure, Conflict | NotFound)
        if not is_suspect:
            yield from backoff.after(failure)
        if backoff.may_have_acted:
            try:
                now = yield from exchange(settings, look, _read_job, backoff)
            except NotFound:
                now = None
            if _has_taken_effect(action, before, now):
                return
        if is_suspect:
            raise failure
        # A slow node may yet act on a retry that timed out, and would then run the job twice if it got another.
        may_still_arrive = action == "retry" and failure.may_still_act


def cancel(settings: Settings, id: Key, children: bool) -> Operation[int]:
    """Gives how many descendants it cancelled. With `children` an ended job is no error, so a resend is safe."""
    if not children:
        yield from amend(settings, id, "cancel")
        return 0
    request = Request("POST", f"{job_path(id)}/cancel", {"children": "true"})
    return (yield from exchange(settings, request, lambda response: int(response.json()["descendants"])))


def to_query(filters: Mapping[str, Any]) -> dict[str, str]:
    """The node checks the filters, and names any that it does not know."""
    return {name: _parameter(name, value) for name, value in filters.items() if value is not None}


def _parameter(name: str, value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Task):
        # A filter takes the bare name of a plugin for all of its tasks.
        return full_name(value)
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise Refused(f"`{name}` has no time zone: use one such as datetime.now(UTC)")
        return value.isoformat()
    if name == "since" and isinstance(value, timedelta | int | float):
        return f"{to_seconds(value, '`since`') * 1000:.0f}ms"
    return ",".join(value) if isinstance(value, Iterable) else str(value)


def job_path(id: Key) -> str:
    return f"/v1/jobs/{path_segment(check_id(id))}"


def _read_receipt(shown: Json, job: NewJob[Any]) -> Receipt | Conflict:
    if reason := shown.get("conflict"):
        return Conflict(reason)
    return Receipt(shown["id"], shown["duplicate"], job.decode, other_task=shown.get("other_task"))


def _read_job(response: httpx.Response) -> Job:
    return read_job(response.json())


def _expect_event_stream(response: httpx.Response) -> httpx.Response:
    if not is_event_stream(response):
        raise ValueError("it is not a stream of events")
    return response


def _wait_once(settings: Settings, request: Request, deadline: float) -> Operation[tuple[Job, str]]:
    """A caller who waits for a job also waits for a node that restarts, but never past its own deadline."""

    def read(response: httpx.Response) -> tuple[Job, str]:
        return _read_job(response), response.content.decode()

    try:
        return (yield from send_once(settings, request, read))
    except ThalloError as error:
        failure = error
    backoff = Backoff(LONGEST_RETRY_SECONDS, deadline)
    yield from backoff.after(failure)
    return (yield from exchange(settings, Request("GET", request.path), read, backoff))


def _outcome(job: Job, text: str, decode: Callable[[bytes], Any] | None) -> Any:
    if job.state == "succeeded":
        return job.result if decode is None else decode(read_result_bytes(text))
    name = f"job {job.id} ({job.task})"
    cancelled = f"{name} was cancelled" + (": it expired" if job.error == "expired" else "")
    error = JobDead(f"{name} is dead: {job.error}") if job.state == "dead" else JobCancelled(cancelled)
    error.job = job
    raise error


def _standing(job: Job | None, receipt: Receipt) -> str:
    if job is not None:
        why = f" ({job.waiting_for.message})" if job.waiting_for else ""
        return f"it is {job.state}{why}" + (f", and its last error is: {job.error}" if job.error else "")
    absorbed = ", that another job held its `unique` key" if receipt.may_be_absorbed else ""
    return (
        f"the store does not have it. It may be that its transaction has not committed{absorbed}, "
        "or that no node has taken it from the outbox yet"
    )


def _has_taken_effect(action: Action, before: Job | None, now: Job | None) -> bool:
    if now is None:
        return True
    if action == "cancel":
        return now.state == "cancelled"
    if before is None or before.state not in ("dead", "cancelled", "retrying"):
        return False
    return (now.state, now.finished_at, now.failures) != (before.state, before.finished_at, before.failures)
