"""The client that blocks."""

import os
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from typing import Any, Self, TypeVar, Unpack, overload

import httpx

from .._typed_task import P, PayloadOf, R, Result_co, Task
from . import _operations, _schedules, _signals, _tenants
from ._base import BaseClient, BaseHandle
from ._batch import BulkEnqueue
from ._durations import Duration
from ._events import EventParser, missed
from ._new_job import NO_PAYLOAD, JobFields, Key, NewJob, check_id
from ._operations import EventFilters, JobFilters, Receipt
from ._outbox import DEFAULT_TABLE, OutboxRow
from ._records import Event, Job, Missed, Overlap, Schedule, SignalReceipt, Tenant
from ._requests import Operation, Pause, Reply, Request

T = TypeVar("T")


class JobHandle(BaseHandle[Result_co]):
    """A job that was enqueued."""

    __slots__ = ("_client",)

    def __init__(self, client: "Client", receipt: Receipt) -> None:
        self._client, self._receipt = client, receipt

    def result(self, timeout: Duration | None = None) -> Result_co:
        """Waits for the job's result. Raises `JobDead`, `JobCancelled`, `ResultTimeout` or `Conflict` without one."""
        result: Result_co = self._client._run(_operations.result(self._client._settings, self._receipt, timeout))
        return result

    def signal(self, name: str, value: object = True, *, key: Key | None = None) -> SignalReceipt:
        """Sends the job a signal, as the client's `signal` does."""
        return self._client.signal(self.id, name, value, key=key)


class Client(BaseClient):
    """Talks to a node's HTTP API. Make one and share it: it is safe across threads, and after a fork."""

    def _prepare(self) -> None:
        # By process id, so that a forked child never uses its parent's connections.
        self._pools: dict[int, httpx.Client] = {}

    @overload
    def enqueue(self, task: Task[None, R], **fields: Unpack[JobFields]) -> JobHandle[R]: ...
    @overload
    def enqueue(self, task: Task[P, R], payload: PayloadOf[P], **fields: Unpack[JobFields]) -> JobHandle[R]: ...
    @overload
    def enqueue(self, task: str, payload: object = ..., **fields: Unpack[JobFields]) -> JobHandle[Any]: ...
    def enqueue(self, task: Any, payload: object = NO_PAYLOAD, **fields: Any) -> JobHandle[Any]:
        """Stores one job. The payload is sent as JSON, unless it is `bytes`.

        Raises `Conflict` if a job of another task has its id.
        """
        return self.enqueue_all([NewJob(task, payload, **fields)])[0]

    def enqueue_all(self, jobs: Iterable[NewJob[R]]) -> list[JobHandle[R]]:
        """Stores any number of jobs, in order. An error's `stored` and `in_doubt` tell how far it came.

        If some ids belong to other tasks, it stores all the other jobs, and then raises a `Conflict` with `conflicts`.
        """
        bulk = BulkEnqueue[JobHandle[R]](self._settings, partial(JobHandle, self))
        with bulk.reporting_progress():
            for job in jobs:
                self._run(bulk.add(job))
            self._run(bulk.flush())
        return bulk.finish()

    @overload
    def enqueue_in(
        self, connection: object, task: Task[None, R], *, table: str = ..., **fields: Unpack[JobFields]
    ) -> JobHandle[R]: ...
    @overload
    def enqueue_in(
        self,
        connection: object,
        task: Task[P, R],
        payload: PayloadOf[P],
        *,
        table: str = ...,
        **fields: Unpack[JobFields],
    ) -> JobHandle[R]: ...
    @overload
    def enqueue_in(
        self, connection: object, task: str, payload: object = ..., *, table: str = ..., **fields: Unpack[JobFields]
    ) -> JobHandle[Any]: ...
    def enqueue_in(
        self, connection: object, task: Any, payload: object = NO_PAYLOAD, *, table: str = DEFAULT_TABLE, **fields: Any
    ) -> JobHandle[Any]:
        """Inserts the job into an outbox table within your transaction, so that it runs only if you commit.

        `connection` is a connection or cursor of the DB-API or of Django, or SQLAlchemy's `Connection` or `Session`.
        """
        row = OutboxRow(NewJob(task, payload, **fields), table)
        self._insert(connection, row)
        return JobHandle(self, row.receipt)

    def result(self, id: Key, timeout: Duration | None = None) -> Any:
        """As a handle's `result`, for a job of which only the id is at hand."""
        return JobHandle[Any](self, Receipt(check_id(id))).result(timeout)

    def job(self, id: Key) -> Job:
        """The job as it stands. Raises `NotFound` if the store does not have it."""
        return self._run(_operations.job(self._settings, id))

    def jobs(self, **filters: Unpack[JobFilters]) -> Iterator[Job]:
        """The matching jobs: by state, then by queue, newest first. It reads each page when it gets there."""
        query, cursor = _operations.to_query(filters), None
        while True:
            jobs, cursor = self._run(_operations.page(self._settings, query, cursor))
            yield from jobs
            if cursor is None:
                return

    def signal(self, id: Key, name: str, value: object = True, *, key: Key | None = None) -> SignalReceipt:
        """Sends a job a value for its `ctx.signal(name)`, as JSON. Raises `Conflict` if the job has ended.

        A job takes only one signal with each `key`, so a caller that may repeat itself should give one.
        """
        return self._run(_signals.send(self._settings, id, name, value, key))

    def cancel(self, id: Key, *, children: bool = False) -> int:
        """Ends a job, also a running one. Raises `Conflict` if it has ended.

        With `children` it also ends the job's descendants, and gives their number. The job itself may then have ended.
        """
        return self._run(_operations.cancel(self._settings, id, children))

    def retry(self, id: Key) -> None:
        """Runs a dead or cancelled job again, or a retrying one now.

        Raises `Conflict` for any other, or if a job that has not ended holds its `unique` key.
        """
        self._run(_operations.amend(self._settings, id, "retry"))

    def delete(self, id: Key) -> None:
        """Removes a job. Raises `Conflict` if it is running."""
        self._run(_operations.amend(self._settings, id, "delete"))

    def schedules(self, *, prefix: str | None = None) -> Iterator[Schedule]:
        """The schedules by name, or those whose names start with `prefix`. It reads each page when it gets there."""
        cursor = None
        while True:
            schedules, cursor = self._run(_schedules.page(self._settings, prefix, cursor))
            yield from schedules
            if cursor is None:
                return

    def schedule(self, name: str) -> Schedule:
        """The schedule, with its last and its next run. Raises `NotFound` if there is none."""
        return self._run(_schedules.get(self._settings, name))

    def set_schedule(
        self,
        name: str,
        cron: str,
        job: NewJob[Any],
        *,
        zone: str | None = None,
        overlap: Overlap | None = None,
        missed: Missed | None = None,
    ) -> Schedule:
        """Creates or replaces a schedule in the store. Raises `Conflict` if a configuration file has the name.

        It keeps its place unless `cron` or `zone` changes, and a paused schedule stays paused.
        """
        return self._run(_schedules.put(self._settings, name, cron, job, zone, overlap, missed))

    def delete_schedule(self, name: str) -> None:
        """Removes a schedule, and leaves its jobs. Raises `Conflict` for a schedule from a configuration file."""
        self._run(_schedules.delete(self._settings, name))

    def pause_schedule(self, name: str) -> Schedule:
        """Makes a schedule enqueue nothing until it is resumed."""
        return self._run(_schedules.change(self._settings, name, "pause"))

    def resume_schedule(self, name: str) -> Schedule:
        """Lifts a schedule's pause."""
        return self._run(_schedules.change(self._settings, name, "resume"))

    def run_schedule(self, name: str) -> JobHandle[Any]:
        """Enqueues a schedule's job now. It is not sent again after a lost reply, since that could make two jobs."""
        return JobHandle(self, self._run(_schedules.run(self._settings, name)))

    def tenants(self, *, queue: str | None = None, tenant: Key | None = None, limit: int | None = None) -> list[Tenant]:
        """The tenants with the largest backlogs, largest first. `limit` is from 1 to 1,000, and 50 by default."""
        return self._run(_tenants.tenants(self._settings, queue, tenant, limit))

    def limit_tenant(
        self,
        queue: str,
        tenant: Key,
        *,
        concurrency: int | None = None,
        rate: str | None = None,
        weight: int | None = None,
        reset: bool = False,
    ) -> str | None:
        """Gives a tenant limits of its own. What is left out stays as it is, unless `reset` removes it.

        Returns the node's warning if it does not know the queue or the tenant. The change is stored either way.
        """
        return self._run(_tenants.limit(self._settings, queue, tenant, concurrency, rate, weight, reset))

    def pause_tenant(self, queue: str, tenant: Key, *, duration: Duration | None = None) -> str | None:
        """Starts no more of a tenant's jobs, for `duration` or until it is resumed. Returns as `limit_tenant` does."""
        return self._run(_tenants.pause(self._settings, queue, tenant, duration))

    def resume_tenant(self, queue: str, tenant: Key) -> str | None:
        """Lifts a tenant's pause. Returns as `limit_tenant` does."""
        return self._run(_tenants.resume(self._settings, queue, tenant))

    def events(self, **filters: Unpack[EventFilters]) -> "EventStream":
        """Follows the cluster. Within `with client.events() as events:`, nothing is missed from the block's start."""
        return EventStream(self._follow(_operations.to_query(filters)))

    def close(self) -> None:
        """Closes the connections. A later call makes new ones."""
        if pool := self._pools.pop(os.getpid(), None):
            pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, operation: Operation[T]) -> T:
        reply = None
        while True:
            try:
                step = operation.send(reply)
            except StopIteration as stop:
                value: T = stop.value
                return value
            if isinstance(step, Pause):
                time.sleep(step.seconds)
                reply = None
            else:
                reply = self._send(step)

    def _send(self, request: Request) -> Reply:
        pid = os.getpid()
        # If two threads race here, one pool is dropped before it has a connection.
        pool = self._pools.get(pid) or self._pools.setdefault(pid, httpx.Client(**self._settings.httpx_options()))
        try:
            response = pool.send(request.build(pool, self._settings), stream=request.is_stream)
            if not _operations.is_event_stream(response):
                response.read()
        except httpx.RequestError as error:
            return error
        return response

    def _insert(self, connection: object, row: OutboxRow) -> None:
        row.insert(connection)

    def _follow(self, query: Mapping[str, str]) -> Generator[Event | None, None, None]:
        """Yields None once it is connected, and then the events."""
        is_reconnect = False
        while True:
            response = self._run(_operations.open_events(self._settings, query, is_reconnect=is_reconnect))
            with closing(response), suppress(httpx.RequestError):
                yield missed() if is_reconnect else None
                parser = EventParser(self._settings, response)
                for chunk in response.iter_bytes():
                    yield from parser.feed(chunk)
            is_reconnect = True


class EventStream:
    """An iterator of events that reconnects by itself. It connects in `with`, or else at its first step."""

    def __init__(self, events: Generator[Event | None, None, None]) -> None:
        self._events, self._is_started = events, False

    def __enter__(self) -> Self:
        if not self._is_started:
            self._is_started = True
            next(self._events)
        return self

    def __exit__(self, *_: object) -> None:
        self._events.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        self._is_started = True
        return next(event for event in self._events if event is not None)
