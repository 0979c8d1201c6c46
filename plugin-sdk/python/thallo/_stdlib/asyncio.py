"""Keeps watch on asyncio's loops, so that no task or timer of one job runs in the next."""

import asyncio
import socket
from typing import Any
from weakref import WeakSet

from .._job_end import Phase, at_job_end, retire

__all__: list[str] = []

_loops: WeakSet[Any] = WeakSet()
_initialize = asyncio.BaseEventLoop.__init__


def _initialize_and_note(loop: asyncio.BaseEventLoop) -> None:
    _initialize(loop)
    _loops.add(loop)


async def _getaddrinfo(loop: object, host: Any, port: Any, **options: Any) -> Any:
    """A lookup never waits here, so it needs no thread."""
    return socket.getaddrinfo(host, port, **options)


def has_work(loop: Any) -> bool:
    return bool(asyncio.all_tasks(loop)) or any(not each.cancelled() for each in (*loop._ready, *loop._scheduled))


def _check_loops() -> None:
    if any(not loop.is_closed() and has_work(loop) for loop in _loops):
        retire()


asyncio.BaseEventLoop.__init__ = _initialize_and_note  # type: ignore[method-assign, assignment]
asyncio.BaseEventLoop.getaddrinfo = _getaddrinfo  # type: ignore[method-assign, assignment]
at_job_end(Phase.CHECK_LOOPS, _check_loops)
