"""Clients that record jobs in memory. They are the real clients, with a stand-in for the node and for the outbox."""

import json
import threading
from base64 import b64encode
from collections.abc import AsyncGenerator, Generator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import unquote

import httpx

from .. import _json
from .._follow_ups import DURATION_FIELDS
from ..client import AsyncClient, Client, Conflict, Event, NotFound, ResultTimeout, Task
from ..client._base import BaseClient
from ..client._new_job import full_name, id_conflict, new_ulid
from ..client._outbox import OutboxRow
from ..client._records import Json, read_job, read_period, read_time, read_value
from ..client._requests import Reply, Request
from ._client_schedules import FakeSchedules
from ._client_tenants import FakeTenants
from ._records import SentSignal

_ENDED = ("succeeded", "dead", "cancelled")


@dataclass(frozen=True)
class EnqueuedJob:
    """A job as a node would have got it. Its payload is what the handler would get: plain JSON, or `bytes`."""

    id: str
    task: str
    payload: Any
    queue: str
    group: str | None
    delay: timedelta | None
    run_at: datetime | None
    priority: int
    unique: str | None
    unique_for: timedelta | None
    exclusive: str | None
    max_attempts: int | None
    timeout: timedelta | None
    headers: dict[str, str]
    tenant: str | None
    cost: int | None
    debounce: timedelta | None
    debounce_max: timedelta | None
    expires_in: timedelta | None
    expires_at: datetime | None
    table: str | None
    """The outbox's table if the job came through `enqueue_in`."""


class _FakeNode(BaseClient):
    """Answers the clients' requests. It runs no job: the test says how each one ends."""

    def __init__(self, url: str | None = None, **settings: Any) -> None:
        """Takes the real clients' arguments, so that it can be patched in for them. It never connects."""
        super().__init__(url or "http://fake.invalid", **settings)
        self.enqueued: list[EnqueuedJob] = []
        """The jobs that were stored, in order. Duplicates and conflicts are left out.

        A debounced job has the payload and the headers of the last enqueue of its key.
        """
        self.signals: list[SentSignal] = []
        """The signals that jobs took, in order. Duplicates are left out."""
        self._signal_keys: set[tuple[str, str]] = set()
        self._jobs: dict[str, Json] = {}
        self._outcomes: dict[str, Json] = {}
        self._tenants, self._schedules = FakeTenants(), FakeSchedules()
        self._lock = threading.RLock()

    def enqueued_for(self, task: Task[Any, Any] | str) -> list[EnqueuedJob]:
        """The recorded jobs of one task."""
        return [job for job in self.enqueued if job.task == full_name(task)]

    def succeed(self, task: Task[Any, Any] | str, result: object = None) -> None:
        """Makes the task's jobs succeed with `result`: those that have not ended, and those that come later."""
        if isinstance(result, bytes | bytearray):
            shown = {"result_base64": b64encode(result).decode()}
        else:
            shown = {"result": json.loads(_json.encode(result))}
        self._set_outcome(task, {"state": "succeeded", **shown})

    def fail(self, task: Task[Any, Any] | str, error: str) -> None:
        """Makes the task's jobs dead with `error`: those that have not ended, and those that come later."""
        self._set_outcome(task, {"state": "dead", "error": error})

    def clear(self) -> None:
        """Forgets the jobs, the signals, the outcomes, the schedules, and the tenants' limits and pauses."""
        with self._lock:
            self.enqueued.clear()
            self._jobs.clear()
            self.signals.clear()
            self._signal_keys.clear()
            self._outcomes.clear()
            self._tenants, self._schedules = FakeTenants(), FakeSchedules()

    def _set_outcome(self, task: Task[Any, Any] | str, outcome: Json) -> None:
        with self._lock:
            self._outcomes[full_name(task)] = outcome
            for job in self._jobs.values():
                self._settle(job)

    def _settle(self, job: Json) -> None:
        if job["state"] not in _ENDED and job["task"] in self._outcomes:
            job |= self._outcomes[job["task"]] | {"attempt": 1, "finished_at": _now()}

    def _answer(self, request: Request) -> Reply:
        with self._lock:
            if (request.method, request.path) == ("POST", "/v1/jobs"):
                return self._enqueue(json.loads(request.body or b""))
            return httpx.Response(200, content=json.dumps(self._route(request), separators=(",", ":")))

    def _enqueue(self, sent: Json | list[Json]) -> Reply:
        receipts = [self._store_job(job) for job in (sent if isinstance(sent, list) else [sent])]
        if reason := next((receipt["conflict"] for receipt in receipts if "conflict" in receipt), None):
            return httpx.Response(409, json={"error": {"code": "conflict", "message": reason}, "jobs": receipts})
        return httpx.Response(202, json=receipts if isinstance(sent, list) else receipts[0])

    def _route(self, request: Request) -> object:
        match request.method, [unquote(part) for part in request.path.split("/")[2:]]:
            case "GET", ["jobs"]:
                found = (job for job in reversed(self._jobs.values()) if _matches(job, request.query))
                return {"jobs": [job | {"signals": []} for job in found]}
            case "GET", ["jobs", id]:
                job = self._find(id)
                if "wait" in request.query and job["state"] not in _ENDED:
                    raise ResultTimeout(
                        f"a fake client runs no job: say how {job['task']} ends with `succeed` or `fail`"
                    )
                return job
            case "DELETE", ["jobs", id]:
                self._signal_keys -= {key for key in self._signal_keys if key[0] == id}
                return {"was": self._jobs.pop(self._find(id)["id"])["state"]}
            case "POST", ["jobs", id, "signals", name]:
                return self._signal(self._find(id), name, request.body or b"", request.headers["idempotency-key"])
            case "POST", ["jobs", id, "cancel"] if "children" in request.query:
                # No handler runs here, so no job has descendants.
                if (job := self._find(id))["state"] not in _ENDED:
                    self._amend(job, "cancel")
                return {"descendants": 0}
            case "POST", ["jobs", id, action]:
                return self._amend(self._find(id), action)
            case "GET", ["tenants"]:
                return self._tenants.show(
                    (it for it in self._jobs.values() if it["state"] not in _ENDED), request.query
                )
            case "POST", ["queues", queue, "tenants", tenant, action]:
                return self._tenants.change(queue, tenant, action, json.loads(request.body or b""))
            case "GET", ["schedules"]:
                return self._schedules.page(request.query)
            case "GET", ["schedules", name]:
                return self._schedules.find(name)
            case "PUT", ["schedules", name]:
                return self._schedules.put(name, json.loads(request.body or b""))
            case "DELETE", ["schedules", name]:
                return self._schedules.delete(name)
            case "POST", ["schedules", name, "run"]:
                return self._store_job(self._schedules.find(name)["job"] | {"id": new_ulid()})
            case "POST", ["schedules", name, action]:
                return self._schedules.set_paused(name, action == "pause")
        raise NotImplementedError(f"a fake client has no route {request.method} {request.path}")

    def _signal(self, job: Json, name: str, value: bytes, key: str) -> Json:
        is_duplicate = (job["id"], key) in self._signal_keys
        if not is_duplicate:
            if job["state"] in _ENDED:
                raise Conflict(f"job {job['id']} is {job['state']}, so it takes no signal")
            self._signal_keys.add((job["id"], key))
            self.signals.append(SentSignal(job["id"], name, value))
            job.setdefault("signals", []).append({"name": name, "at": _now(), "value": json.loads(value)})
        return {"id": job["id"], "name": name, "duplicate": is_duplicate}

    def _record_row(self, row: OutboxRow) -> None:
        with self._lock:
            self._store_job(json.loads(row.job.to_json()), row.table)

    def _store_job(self, sent: Json, table: str | None = None) -> Json:
        job: Json = {"queue": "default", "priority": 0, "headers": {}} | sent | {"task": full_name(sent["task"])}
        holder = self._jobs.get(job["id"]) or self._unique_holder(job)
        is_successor = False
        if holder and "debounce" in job and holder["id"] != job["id"]:
            key_is_taken = holder["state"] not in _ENDED
            holder = self._debounce(job) if key_is_taken else None
            is_successor = key_is_taken and holder is None
        if holder:
            receipt = {"id": holder["id"], "duplicate": True}
            if holder["task"] != job["task"]:
                receipt["other_task"] = holder["task"]
                if holder["id"] == job["id"]:
                    receipt["conflict"] = id_conflict(holder["id"], holder["task"])
            return receipt
        record: Json = {name: job.get(name) for name in EnqueuedJob.__dataclass_fields__}
        record |= {name: read_period(job, name) for name in DURATION_FIELDS}
        record |= {name: read_time(job, name) for name in ("run_at", "expires_at")}
        record |= {"payload": read_value(job, "payload"), "table": table}
        self.enqueued.append(EnqueuedJob(**record))
        if delay := record["delay"] or record["debounce"]:
            job["run_at"] = (datetime.now(UTC) + delay).isoformat()
        if lifetime := record["expires_in"]:
            job["expires_at"] = (datetime.now(UTC) + lifetime).isoformat()
        is_later = is_successor or ("run_at" in job and datetime.fromisoformat(job["run_at"]) > datetime.now(UTC))
        job |= {"state": "scheduled" if is_later else "ready", "attempt": 0, "enqueued_at": _now()}
        self._jobs[job["id"]] = job = job | {"failures": [], "log": []}
        self._settle(job)
        return {"id": job["id"], "duplicate": False}

    def _debounce(self, new: Json) -> Json | None:
        """Gives the job that absorbs a debounced job whose key is taken, or `None` if `new` has to wait for the key."""
        key = new["queue"], new["unique"]
        holder, *successors = (
            it for it in self._jobs.values() if (it["queue"], it.get("unique")) == key and it["state"] not in _ENDED
        )
        for job in (holder, *successors):
            if "debounce" in job and (job["task"], job.get("tenant")) == (new["task"], new.get("tenant")):
                self._take_update(job, new)
                return job
        return successors[0] if successors else None

    def _take_update(self, job: Json, new: Json) -> None:
        for name in ("payload", "payload_base64", "headers"):
            job.pop(name, None)
            job |= {name: new[name]} if name in new else {}
        update = {"payload": read_value(new, "payload"), "headers": new["headers"]}
        self.enqueued[:] = [replace(it, **update) if it.id == job["id"] else it for it in self.enqueued]

    def _unique_holder(self, new: Json) -> Json | None:
        """The job that has not ended and has the same key, or else one whose `unique_for` has not run out."""
        outlasting = None
        for shown in self._jobs.values() if "unique" in new else ():
            if (shown["queue"], shown.get("unique")) == (new["queue"], new["unique"]):
                job = read_job(shown)
                if not job.has_ended:
                    return shown
                if job.unique_for and datetime.now(UTC) < job.enqueued_at + job.unique_for:
                    outlasting = shown
        return outlasting

    def _find(self, id: str) -> Json:
        if id not in self._jobs:
            raise NotFound(f"there is no job {id}")
        return self._jobs[id]

    def _amend(self, job: Json, action: str) -> Json:
        was = job["state"]
        if action == "cancel" and was not in _ENDED:
            job |= {"state": "cancelled", "finished_at": _now()}
        elif action == "retry" and was in ("dead", "cancelled"):
            if (holder := self._unique_holder(job)) and holder["state"] not in _ENDED:
                raise Conflict(
                    f"job {job['id']} cannot be retried while job {holder['id']} holds its unique key: "
                    "let that one end, or cancel it"
                )
            job |= {"state": "ready", "attempt": 0, "finished_at": None, "error": None}
            self._settle(job)
        else:
            raise Conflict(
                f"job {job['id']} is {was}, so it cannot be {'retried' if action == 'retry' else 'cancelled'}"
            )
        return {"was": was}


class FakeClient(_FakeNode, Client):
    """A `Client` that needs no node. `enqueued` has its jobs, and `enqueue_in` leaves its connection alone."""

    def _send(self, request: Request) -> Reply:
        return self._answer(request)

    def _insert(self, connection: object, row: OutboxRow) -> None:
        self._record_row(row)

    def _follow(self, query: Mapping[str, str]) -> Generator[Event | None, None, None]:
        yield None


class FakeAsyncClient(_FakeNode, AsyncClient):
    """The same for `AsyncClient`."""

    async def _send(self, request: Request) -> Reply:
        return self._answer(request)

    async def _insert(self, connection: object, row: OutboxRow) -> None:
        self._record_row(row)

    async def _follow(self, query: Mapping[str, str]) -> AsyncGenerator[Event | None, None]:
        yield None


def _matches(job: Json, query: Mapping[str, str]) -> bool:
    def accepts(name: str, value: str) -> bool:
        match name:
            case "limit":
                return True
            case "state":
                return job["state"] in value.split(",")
            case "task":
                return value in (job["task"], job["task"].partition(".")[0])
            case "queue" | "group" | "tenant" | "parent":
                return job.get(name) == value
        raise NotImplementedError(
            f"a fake client filters jobs by state, task, queue, group, tenant and parent, and not by `{name}`"
        )

    return all(accepts(name, value) for name, value in query.items())


def _now() -> str:
    return datetime.now(UTC).isoformat()
