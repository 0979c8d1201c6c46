"""Lets concurrent `enqueue` calls on one event loop share requests."""

import asyncio
import copy
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ._batch import Batch
from ._errors import Conflict, Refused, ThalloError, Unauthorized
from ._new_job import NewJob
from ._operations import Receipt
from ._requests import is_transient
from ._trace import current_span, in_shared_span, trace_headers

# Takes the jobs of one request, and whether it may be sent again after a failure.
Store = Callable[[Sequence[NewJob[Any]], bool], Awaitable[list[Receipt | Conflict]]]


@dataclass(slots=True)
class _Call:
    job: NewJob[Any]
    answer: asyncio.Future[Receipt]
    span: Any
    may_retry: bool = True


class Coalescer:
    """It has one request under way at a time, which keeps the calls in order. Those that come meanwhile share the next.

    So a lone call waits for no timer and no company.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: deque[_Call] = deque()
        self._sender: asyncio.Task[None] | None = None

    def add(self, job: NewJob[Any]) -> asyncio.Future[Receipt]:
        span = current_span()
        call = _Call(job.with_trace(trace_headers(span)), asyncio.get_running_loop().create_future(), span)
        self._waiting.append(call)
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())
        return call.answer

    async def drain(self) -> None:
        if self._sender is not None:
            await asyncio.wait([self._sender])

    async def _send_all(self) -> None:
        calls: list[_Call] = []
        try:
            while calls := self._take():
                await self._send(calls)
        finally:
            # Calls are left only if this task was cancelled, as it is when its loop shuts down.
            for call in (*calls, *self._waiting):
                call.answer.cancel()
            self._waiting.clear()

    def _take(self) -> list[_Call]:
        """The next request's calls. The job of a call that has been cancelled is not sent."""
        batch, calls = Batch(), []
        while self._waiting and batch.has_room_for(self._waiting[0].job):
            if not (call := self._waiting.popleft()).answer.cancelled():
                batch.add(call.job)
                calls.append(call)
        return calls

    async def _send(self, calls: list[_Call]) -> None:
        try:
            with in_shared_span([call.span for call in calls]):
                receipts = await self._store([call.job for call in calls], calls[-1].may_retry)
        except Exception as error:  # noqa: BLE001 - Each caller raises it.
            failure = error
        else:
            for call, receipt in zip(calls, receipts, strict=True):
                if call.answer.done():
                    continue
                if isinstance(receipt, Conflict):
                    call.answer.set_exception(receipt)
                else:
                    call.answer.set_result(receipt)
            return
        if len(calls) > 1 and _may_concern_only_some_jobs(failure):
            # The node has stored none of them. Halving finds the refused jobs, and stores the others in order.
            await self._send(calls[: len(calls) // 2])
            await self._send(calls[len(calls) // 2 :])
            return
        if isinstance(failure, ThalloError) and is_transient(failure):
            # These calls have already waited through the retries, so a long line of them does not add up its waits.
            for call in self._waiting:
                call.may_retry = False
        for call in calls:
            if not call.answer.done():
                call.answer.set_exception(_error_for(call.job, failure))


def _may_concern_only_some_jobs(failure: Exception) -> bool:
    if not isinstance(failure, ThalloError) or failure.may_have_acted:
        return False
    # A node ends its message so when the token may enqueue, but not one of these jobs.
    is_job_forbidden = isinstance(failure, Unauthorized) and str(failure).endswith("nothing was stored")
    return is_job_forbidden or isinstance(failure, Refused)


def _error_for(job: NewJob[Any], shared: Exception) -> Exception:
    """Each caller gets an error of its own, which tells nothing of the other callers' jobs."""
    if not isinstance(shared, ThalloError):
        return shared
    error = copy.copy(shared)
    error.__cause__ = shared.__cause__
    error.in_doubt = [job] if shared.in_doubt else ()
    return error
