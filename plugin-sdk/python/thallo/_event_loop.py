"""Runs `async def` handlers.

An instance has one loop for all its jobs, because a client that is made at the top level stays tied to the loop
that it was first used in.
"""

import asyncio
from collections.abc import Awaitable
from contextvars import copy_context
from typing import Any, TypeVar

from . import _calls  # noqa: F401 - What the build imports is in every instance from its start.
from ._job_end import GRACE, Phase, at_job_end

T = TypeVar("T")

# A closed connection takes a few turns of the loop to reach its protocol, through the transport and TLS.
_LAST_TURNS = 8

_loop: Any = None


def run(work: Awaitable[T]) -> T:
    global _loop
    if _loop is None or _loop.is_closed():
        _loop = asyncio.new_event_loop()
    asyncio.set_event_loop(_loop)
    task = copy_context().run(asyncio.ensure_future, work, loop=_loop)
    return _loop.run_until_complete(task)  # type: ignore[no-any-return]


def _cancel_tasks() -> None:
    if _loop is None or _loop.is_closed():
        return
    _cancel_timers()
    if tasks := asyncio.all_tasks(_loop):
        for task in tasks:
            task.cancel()
        _loop.run_until_complete(asyncio.wait(tasks, timeout=GRACE))


def _cancel_timers() -> None:
    for timer in _loop._scheduled:
        timer.cancel()


def _empty_loop() -> None:
    """Lets connection pools learn that their streams have ended. Whatever is left then retires the instance."""
    if _loop is None or _loop.is_closed():
        return
    for _ in range(_LAST_TURNS):
        # The loop always reads one socket, with which it wakes itself.
        if not _loop._ready and len(_loop._selector.get_map()) == 1:
            break
        _loop.stop()
        _loop.run_forever()
    _cancel_timers()


at_job_end(Phase.CANCEL_TASKS, _cancel_tasks)
at_job_end(Phase.EMPTY_LOOP, _empty_loop)
