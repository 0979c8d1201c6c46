"""Decides which thread runs. Every wait in a plugin ends in `block`.

A waiting thread is in one of two states:

- It is *parked* if its frames are generators (see `resumable`). It can go on whenever its wait is over.
- It is *pinned* if it must keep its place on the one real stack. The main thread always is, and so is a thread that
  waits below a call through C. Other threads then run on top of it, and it goes on only once they have parked.
"""

import sys
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from time import monotonic
from time import sleep as _sleep_natively
from typing import Any

from .._host import interface, unsigned

READ, WRITE = 1, 2

# Each pinned thread takes room on the C stack.
_MAX_PINNED = 20
# For how many seconds a pinned thread may sit in waits while a thread below it could go on.
_PATIENCE = 10.0
# After how many seconds a thread that never has to wait lets the others have a turn.
_TURN = 0.005
_poll = interface("poll")


class JobEnded(SystemExit):
    """Raised in a thread that its job has left behind. Like `SystemExit`, it ends the thread with no report."""


class Wait:
    """Ends when `condition` holds, a stream or call has one of the `wanted` events, or `timeout` seconds pass."""

    def __init__(
        self,
        condition: Callable[[], object] = bool,
        timeout: float | None = None,
        wanted: Mapping[int, int] | None = None,
    ) -> None:
        self.condition = condition
        self.deadline = None if timeout is None else monotonic() + timeout
        self.wanted = wanted or {}
        self.events: dict[int, int] = {}
        self.needs_threads = True
        """False if only a server can end it."""

    def is_over(self) -> bool:
        if self.events or self.condition():
            return True
        return self.deadline is not None and self.deadline <= monotonic()


@dataclass(eq=False)
class Thread:
    ident: int
    frames: Generator[Wait, None, object] | None = None
    wait: Wait = field(default_factory=Wait)
    is_done: bool = False
    first_wait: Wait | None = None
    """Set if top-level code started it: what it waited for when that code had ended."""
    has_given_way: bool = False
    """Whether it has let the thread that started it go on."""
    held_locks: int = 0
    turn_began: float = 0.0
    stalled: float = 0.0
    """For how many seconds of this turn it has been pinned."""
    event_loop: Any = None
    locals: dict[int, tuple[object, dict[str, Any]]] = field(default_factory=dict)
    """Its values in each `threading.local`."""


main = current = Thread(1)
parked: list[Thread] = []
pinned: list[Thread] = []
alarm: tuple[float, Callable[[], None]] | None = None
"""When to call a signal's handler in the main thread."""
stop_at: float | None = None
"""Set once the handler has ended: from this time on, a pinned thread's wait raises `JobEnded`."""


def block(wait: Wait) -> None:
    """Runs other threads until `wait` is over. In a resumable frame, `park` is called in its place."""
    thread, began = current, monotonic()
    thread.wait = wait
    pinned.append(thread)
    try:
        while True:
            others = [] if _must_stay_on_top(thread, wait) else parked
            _run_ready(others, wait)
            waits = [wait, *(other.wait for other in others)]
            if any(each.is_over() for each in waits):
                _poll_node(waits, 0)
            else:
                _poll_node(waits, _time_to_sleep(thread, waits))
            _ring_alarm()
            if thread is not main:
                _check_pinned(thread, thread.stalled + monotonic() - began)
            if wait.is_over():
                return
    finally:
        pinned.pop()
        if not wait.wanted:
            thread.stalled += monotonic() - began


def park(wait: Wait) -> Generator[Wait, None, None]:
    """Sets the calling thread aside until `wait` is over."""
    yield wait


def give_way() -> None:
    """Marks a good place for a long turn to end. In a resumable frame, `end_long_turn` is called in its place."""


def end_long_turn() -> Generator[Wait, None, None]:
    """Without this, a worker with a full queue would keep the threads below it from reading their replies."""
    if not current.held_locks and monotonic() - current.turn_began > _TURN:
        yield Wait(timeout=0)


def settle() -> None:
    """Runs the threads that top-level code has started up to their first wait. They belong to no job."""
    if parked:
        block(Wait(lambda: not any(thread.wait.is_over() for thread in parked), timeout=1))
    for thread in parked:
        thread.first_wait = thread.first_wait or thread.wait


def _resume(thread: Thread) -> None:
    """Runs a parked thread until it parks again or ends."""
    global current
    assert thread.frames is not None
    parked.remove(thread)
    previous, current = current, thread
    thread.turn_began, thread.stalled = monotonic(), 0.0
    _switch_event_loop(previous, thread)
    try:
        wait = next(thread.frames, None)
    finally:
        _switch_event_loop(thread, previous)
        current = previous
    if wait is not None:
        thread.wait = wait
        parked.append(thread)


def _must_stay_on_top(thread: Thread, wait: Wait) -> bool:
    """Whether no other thread should run during this wait."""
    if wait.condition():
        return True
    if wait.needs_threads:
        return False
    # A request that is not sent yet would be held up until the replies to all threads on top have come.
    is_sending = thread is not main and all(events == WRITE for events in wait.wanted.values())
    # A thread on top that needed one of this thread's locks could never get it.
    return is_sending or thread.held_locks > 0 or len(pinned) > _MAX_PINNED


def _run_ready(threads: list[Thread], wait: Wait) -> None:
    for thread in threads.copy():
        # An earlier thread of this round may have run it already, while it was pinned.
        if thread in parked and thread.wait.is_over():
            _resume(thread)
            _poll_node([wait], 0)
            if wait.events or wait.condition():
                return


def _time_to_sleep(thread: Thread, waits: list[Wait]) -> float | None:
    """How long nothing can happen, other than on a stream. Raises if nothing ever can."""
    now = monotonic()
    times = [wait.deadline for wait in waits] + [alarm[0] if alarm and thread is main else None]
    has_streams = any(wait.wanted for wait in waits)
    if not has_streams and all(time is None for time in times):
        raise RuntimeError(_DEADLOCK if thread is main else _PINNED)
    if thread is not main and not has_streams:
        # `_check_pinned` must get to look.
        times.append(now + 1)
    soonest = min((time for time in (*times, stop_at) if time is not None), default=None)
    return None if soonest is None else max(soonest - now, 0)


def _poll_node(waits: list[Wait], timeout: float | None) -> None:
    wanted: dict[int, int] = {}
    for wait in waits:
        for id, events in wait.wanted.items():
            wanted[id] = wanted.get(id, 0) | events
    if not wanted:
        # This also works during the build, when there is no node.
        if timeout:
            _sleep_natively(timeout)
        return
    asked = [_poll.Events(id, bool(events & READ), bool(events & WRITE)) for id, events in wanted.items()]
    for found in _poll.wait(asked, None if timeout is None else unsigned(timeout * 1e9 + 0.5)):
        for wait in waits:
            if events := wait.wanted.get(found.id, 0) & (found.readable * READ | found.writable * WRITE):
                wait.events[found.id] = events


def _check_pinned(thread: Thread, stalled: float) -> None:
    """Ends a pinned thread's endless waiting, which would keep the threads below it from ever going on."""
    if stop_at is not None and stop_at <= monotonic():
        raise JobEnded
    if stalled < _PATIENCE or any(other.wait.wanted for other in (thread, *parked)):
        return
    below = [other.wait for other in pinned if other is not thread]
    _poll_node(below, 0)
    if any(wait.is_over() for wait in below):
        thread.stalled = 0.0
        raise RuntimeError(_PINNED)


def _ring_alarm() -> None:
    global alarm
    if alarm is not None and current is main and alarm[0] <= monotonic():
        ring, alarm = alarm[1], None
        ring()


def _switch_event_loop(leaving: Thread, entering: Thread) -> None:
    """asyncio keeps its running loop and task for each real thread, so they change with the turn."""
    asyncio: Any = sys.modules.get("_asyncio")
    if asyncio is None:
        return
    loop = asyncio._get_running_loop()
    leaving.event_loop = loop and (loop, asyncio._swap_current_task(loop, None), sys.get_asyncgen_hooks())
    loop, task, hooks = entering.event_loop or (None, None, (None, None))
    asyncio._set_running_loop(loop)
    sys.set_asyncgen_hooks(*hooks)
    if task is not None:
        asyncio._swap_current_task(loop, task)


_DEADLOCK = "deadlock: this would wait for ever, since no other thread, timer or connection is left to end the wait"
_PINNED = (
    "this thread cannot wait here for another. Threads in a plugin take turns, and one that waits inside a generator, "
    "a constructor, a property or a callback from C holds up those that ran before it. Wait in a plain function"
)
