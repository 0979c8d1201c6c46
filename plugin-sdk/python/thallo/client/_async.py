"""The client for asyncio."""

import asyncio
import os
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self, TypeVar, Unpack, overload

import httpx

from .._typed_task import P, PayloadOf, R, Result_co, Task
from . import _operations, _schedules, _signals, _tenants
from ._base import BaseClient, BaseHandle
from ._batch import BulkEnqueue
from ._coalescer import Coalescer
from ._durations import Duration
from ._errors import Conflict
from ._events import EventParser, missed
from ._new_job import NO_PAYLOAD, JobFields, Key, NewJob, check_id
from ._operations import EventFilters, JobFilters, Receipt
from ._outbox import DEFAULT_TABLE, OutboxRow
from ._records import Event, Job, Missed, Overlap, Schedule, SignalReceipt, Tenant
from ._requests import Operation, Pause, Reply, Request

T = TypeVar("T")

# Each wait for a result takes a connection, and httpx's work for a request grows with their number. More take turns.
_MOST_WAITS = 32
# How long a wait keeps its connection, and how long while all are in use.
_TURN_SECONDS, _CROWDED_TURN_SECONDS = 1.0, 0.1


class AsyncJobHandle(BaseHandle[Result_co]):
    """A job that was enqueued."""

    __slots__ = ("_client",)

    def __init__(self, client: "AsyncClient", receipt: Receipt) -> None:
        self._client, self._receipt = client, receipt

    async def result(self, timeout: Duration | None = None) -> Result_co:
        """Waits for the job's result. Raises `JobDead`, `JobCancelled`, `ResultTimeout` or `Conflict` without one."""
        result: Result_co = await self._client._run(_operations.result(self._client._settings, self._receipt, timeout))
        return result

    async def signal(self, name: str, value: object = True, *, key: Key | None = None) -> SignalReceipt:
        """Sends the job a signal, as the client's `signal` does."""
        return await self._client.signal(self.id, name, value, key=key)


@dataclass
class _LoopState:
    """What belongs to one event loop of one process."""

    coalescer: Coalescer
    pool: httpx.AsyncClient | None = None
    turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_MOST_WAITS))


class AsyncClient(BaseClient):
    """`Client` for asyncio, whose methods say more. One can be shared by event loops, threads and forked processes."""

    def _prepare(self) -> None:
        self._states: dict[tuple[int, asyncio.AbstractEventLoop], _LoopState] = {}

    @overload
    async def enqueue(self, task: Task[None, R], **fields: Unpack[JobFields]) -> AsyncJobHandle[R]: ...
    @overload
    async def enqueue(
        self, task: Task[P, R], payload: PayloadOf[P], **fields: Unpack[JobFields]
    ) -> AsyncJobHandle[R]: ...
    @overload
    async def enqueue(self, task: str, payload: object = ..., **fields: Unpack[JobFields]) -> AsyncJobHandle[Any]: ...
    async def enqueue(self, task: Any, payload: object = NO_PAYLOAD, **fields: Any) -> AsyncJobHandle[Any]:
        """Stores one job. Concurrent calls share requests, and are stored in the order in which they started."""
        job = NewJob(task, payload, **fields).with_id()
        return AsyncJobHandle(self, await self._state().coalescer.add(job))

    async def enqueue_all(self, jobs: Iterable[NewJob[R]] | AsyncIterable[NewJob[R]]) -> list[AsyncJobHandle[R]]:
        """Stores any number of jobs, in order. An error's `stored` and `in_doubt` tell how far it came.

        If some ids belong to other tasks, it stores all the other jobs, and then raises a `Conflict` with `conflicts`.
        """
        bulk = BulkEnqueue[AsyncJobHandle[R]](self._settings, partial(AsyncJobHandle, self))
        with bulk.reporting_progress():
            if isinstance(jobs, AsyncIterable):
                async for job in jobs:
                    await self._run(bulk.add(job))
            else:
                for job in jobs:
                    await self._run(bulk.add(job))
            await self._run(bulk.flush())
        return bulk.finish()

    @overload
    async def enqueue_in(
        self, connection: object, task: Task[None, R], *, table: str = ..., **fields: Unpack[JobFields]
    ) -> AsyncJobHandle[R]: ...
    @overload
    async def enqueue_in(
        self,
        connection: object,
        task: Task[P, R],
        payload: PayloadOf[P],
        *,
        table: str = ...,
        **fields: Unpack[JobFields],
    ) -> AsyncJobHandle[R]: ...
    @overload
    async def enqueue_in(
        self, connection: object, task: str, payload: object = ..., *, table: str = ..., **fields: Unpack[JobFields]
    ) -> AsyncJobHandle[Any]: ...
    async def enqueue_in(
        self, connection: object, task: Any, payload: object = NO_PAYLOAD, *, table: str = DEFAULT_TABLE, **fields: Any
    ) -> AsyncJobHandle[Any]:
        """Inserts the job into an outbox table within your transaction, so that it runs only if you commit.

        `connection` is one of asyncpg, psycopg, aiomysql or aiosqlite, or an `AsyncConnection` or `AsyncSession`.
        """
        row = OutboxRow(NewJob(task, payload, **fields), table)
        await self._insert(connection, row)
        return AsyncJobHandle(self, row.receipt)

    async def result(self, id: Key, timeout: Duration | None = None) -> Any:
        return await AsyncJobHandle[Any](self, Receipt(check_id(id))).result(timeout)

    async def job(self, id: Key) -> Job:
        return await self._run(_operations.job(self._settings, id))

    async def jobs(self, **filters: Unpack[JobFilters]) -> AsyncIterator[Job]:
        query, cursor = _operations.to_query(filters), None
        while True:
            jobs, cursor = await self._run(_operations.page(self._settings, query, cursor))
            for job in jobs:
                yield job
            if cursor is None:
                return

    async def signal(self, id: Key, name: str, value: object = True, *, key: Key | None = None) -> SignalReceipt:
        return await self._run(_signals.send(self._settings, id, name, value, key))

    async def cancel(self, id: Key, *, children: bool = False) -> int:
        return await self._run(_operations.cancel(self._settings, id, children))

    async def retry(self, id: Key) -> None:
        await self._run(_operations.amend(self._settings, id, "retry"))

    async def delete(self, id: Key) -> None:
        await self._run(_operations.amend(self._settings, id, "delete"))

    async def schedules(self, *, prefix: str | None = None) -> AsyncIterator[Schedule]:
        cursor = None
        while True:
            schedules, cursor = await self._run(_schedules.page(self._settings, prefix, cursor))
            for schedule in schedules:
                yield schedule
            if cursor is None:
                return

    async def schedule(self, name: str) -> Schedule:
        return await self._run(_schedules.get(self._settings, name))

    async def set_schedule(
        self,
        name: str,
        cron: str,
        job: NewJob[Any],
        *,
        zone: str | None = None,
        overlap: Overlap | None = None,
        missed: Missed | None = None,
    ) -> Schedule:
        return await self._run(_schedules.put(self._settings, name, cron, job, zone, overlap, missed))

    async def delete_schedule(self, name: str) -> None:
        await self._run(_schedules.delete(self._settings, name))

    async def pause_schedule(self, name: str) -> Schedule:
        return await self._run(_schedules.change(self._settings, name, "pause"))

    async def resume_schedule(self, name: str) -> Schedule:
        return await self._run(_schedules.change(self._settings, name, "resume"))

    async def run_schedule(self, name: str) -> AsyncJobHandle[Any]:
        return AsyncJobHandle(self, await self._run(_schedules.run(self._settings, name)))

    async def tenants(
        self, *, queue: str | None = None, tenant: Key | None = None, limit: int | None = None
    ) -> list[Tenant]:
        return await self._run(_tenants.tenants(self._settings, queue, tenant, limit))

    async def limit_tenant(
        self,
        queue: str,
        tenant: Key,
        *,
        concurrency: int | None = None,
        rate: str | None = None,
        weight: int | None = None,
        reset: bool = False,
    ) -> str | None:
        return await self._run(_tenants.limit(self._settings, queue, tenant, concurrency, rate, weight, reset))

    async def pause_tenant(self, queue: str, tenant: Key, *, duration: Duration | None = None) -> str | None:
        return await self._run(_tenants.pause(self._settings, queue, tenant, duration))

    async def resume_tenant(self, queue: str, tenant: Key) -> str | None:
        return await self._run(_tenants.resume(self._settings, queue, tenant))

    def events(self, **filters: Unpack[EventFilters]) -> "AsyncEventStream":
        """Follows the cluster, in `async with client.events() as events:` and `async for`."""
        return AsyncEventStream(self._follow(_operations.to_query(filters)))

    async def aclose(self) -> None:
        """Waits for the `enqueue` calls that are under way, and closes the running loop's connections."""
        state = self._state()
        await state.coalescer.drain()
        pool, state.pool = state.pool, None
        if pool is not None:
            await pool.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _state(self) -> _LoopState:
        key = os.getpid(), asyncio.get_running_loop()
        if key not in self._states:
            # A program that calls `asyncio.run` again and again must not gather the connections of its old loops.
            for pid, loop in list(self._states):
                if loop.is_closed():
                    self._states.pop((pid, loop), None)
            self._states[key] = _LoopState(Coalescer(self._store))
        return self._states[key]

    async def _store(self, jobs: Sequence[NewJob[Any]], may_retry: bool) -> list[Receipt | Conflict]:
        return await self._run(_operations.store(self._settings, jobs, self._settings.retry_for if may_retry else 0))

    async def _run(self, operation: Operation[T]) -> T:
        reply: Reply | None = None
        while True:
            try:
                step = operation.send(reply)
            except StopIteration as stop:
                value: T = stop.value
                return value
            if isinstance(step, Pause):
                await asyncio.sleep(step.seconds)
                reply = None
            else:
                reply = await (self._wait_in_turn(step) if "wait" in step.query else self._send(step))

    async def _wait_in_turn(self, request: Request) -> Reply:
        turns, end = self._state().turns, time.monotonic() + request.wait
        async with turns:
            left, turn = max(end - time.monotonic(), 0), _CROWDED_TURN_SECONDS if turns.locked() else _TURN_SECONDS
            return await self._send(request.waiting(min(left, turn)))

    async def _send(self, request: Request) -> Reply:
        state = self._state()
        pool = state.pool = state.pool or httpx.AsyncClient(**self._settings.httpx_options())
        try:
            response = await pool.send(request.build(pool, self._settings), stream=request.is_stream)
            if not _operations.is_event_stream(response):
                await response.aread()
        except httpx.RequestError as error:
            return error
        return response

    async def _insert(self, connection: object, row: OutboxRow) -> None:
        await row.insert_async(connection)

    async def _follow(self, query: Mapping[str, str]) -> AsyncGenerator[Event | None, None]:
        """Yields None once it is connected, and then the events."""
        is_reconnect = False
        while True:
            response = await self._run(_operations.open_events(self._settings, query, is_reconnect=is_reconnect))
            async with aclosing(response):
                yield missed() if is_reconnect else None
                parser = EventParser(self._settings, response)
                with suppress(httpx.RequestError):
                    async for chunk in response.aiter_bytes():
                        for event in parser.feed(chunk):
                            yield event
            is_reconnect = True


class AsyncEventStream:
    """An iterator of events that reconnects by itself. It connects in `async with`, or else at its first step."""

    def __init__(self, events: AsyncGenerator[Event | None, None]) -> None:
        self._events, self._is_started = events, False

    async def __aenter__(self) -> Self:
        if not self._is_started:
            self._is_started = True
            await anext(self._events)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._events.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        self._is_started = True
        while (event := await anext(self._events)) is None:
            pass
        return event
