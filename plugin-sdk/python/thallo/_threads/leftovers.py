"""Deals with the threads that are still there when a job ends.

Stopping one would leave its library waiting for a worker that is gone. So the whole instance is dropped instead.
"""

import logging
import sys
import threading
from time import monotonic
from typing import Any

from .._job_end import GRACE, Phase, at_job_end, retire
from . import scheduler
from .scheduler import Thread, Wait


def _finish_threads() -> None:
    _let_busy_threads_finish()
    left = {thread.ident for thread in scheduler.parked if not _may_stay(thread)}
    if left:
        retire()
    for thread in threading.enumerate():
        if thread.ident in left and not thread.daemon:
            message = "the thread %s ends unfinished with its job: join it to let it finish"
            logging.getLogger("thallo").warning(message, thread.name)


def _let_busy_threads_finish() -> None:
    """Lets a background worker send what it was given. One that only sleeps, or waits for more, is not busy."""
    if _are_idle():
        return
    scheduler.stop_at = monotonic() + GRACE
    try:
        scheduler.block(Wait(_are_idle, GRACE))
    finally:
        if scheduler.stop_at <= monotonic():
            retire()
        scheduler.stop_at = None


def _are_idle() -> bool:
    return not any(thread.wait.wanted or thread.wait.is_over() for thread in scheduler.parked)


def _may_stay(thread: Thread) -> bool:
    """Whether it holds no work of the job: it is an idle worker of a pool, or as top-level code left it."""
    if thread.wait.wanted or thread.wait.condition():
        return False
    pools: Any = sys.modules.get("concurrent.futures.thread")
    if pools and any(thread.wait.condition == queue.qsize for queue in pools._threads_queues.values()):
        return True
    return thread.first_wait is not None and (thread.first_wait.deadline is None) == (thread.wait.deadline is None)


at_job_end(Phase.FINISH_THREADS, _finish_threads)
