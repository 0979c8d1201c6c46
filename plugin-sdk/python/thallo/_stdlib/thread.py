"""`_thread`, for threads that take turns. No turn ends outside a wait, so nothing here needs a lock of its own."""

import sys
from collections.abc import Callable, Generator
from itertools import count
from typing import Any, Self
from weakref import ref

from .._threads import scheduler
from .._threads.scheduler import Thread, Wait

__all__ = [
    "LockType", "RLock", "_ThreadHandle", "_count", "_get_main_thread_ident", "_local", "_make_thread_handle",
    "allocate_lock", "get_ident", "get_native_id", "lock", "start_joinable_thread", "start_new_thread",
]  # fmt: skip

_idents = count(scheduler.main.ident + 1)


def get_ident() -> int:
    return scheduler.current.ident


def _get_main_thread_ident() -> int:
    return scheduler.main.ident


def _count() -> int:
    return len({*scheduler.parked, *scheduler.pinned, scheduler.current} - {scheduler.main})


class _Lock:
    __slots__ = ("__weakref__", "_depth", "_owner")

    def __init__(self) -> None:
        self._depth = 0
        self._owner: Thread | None = None

    def _at_fork_reinit(self) -> None:
        self._depth = 0
        self._set_owner(None)

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if timeout != -1 and not blocking:
            raise ValueError("can't specify a timeout for a non-blocking call")
        if timeout != -1 and timeout < 0:
            raise ValueError("timeout value must be a non-negative number")
        # `threading.Condition` waits by taking a lock a second time. Such a lock is a signal, which nobody holds.
        is_signal = self._owner is scheduler.current
        if is_signal:
            self._set_owner(None)
        if self._depth and blocking:
            scheduler.block(Wait(lambda: not self._depth, None if timeout == -1 else timeout))
        if self._depth:
            return False
        self._depth = 1
        self._set_owner(None if is_signal else scheduler.current)
        return True

    def _set_owner(self, owner: Thread | None) -> None:
        if self._owner:
            self._owner.held_locks -= 1
        if owner:
            owner.held_locks += 1
        self._owner = owner

    def release(self) -> None:
        if not self._depth:
            raise RuntimeError("release unlocked lock")
        self._depth = 0
        self._set_owner(None)

    def locked(self) -> bool:
        return self._depth > 0

    def __enter__(self) -> bool:
        scheduler.give_way()
        return self.acquire()

    def __exit__(self, *error: object) -> None:
        self.release()

    def __reduce__(self) -> str:
        raise TypeError(f"cannot pickle '_thread.{type(self).__name__}' object")


class lock(_Lock):
    __slots__ = ()


class RLock(_Lock):
    __slots__ = ()

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if self._depth and self._owner is scheduler.current:
            self._depth += 1
            return True
        return _Lock.acquire(self, blocking, timeout)

    def release(self) -> None:
        if not self._depth or self._owner is not scheduler.current:
            raise RuntimeError("cannot release un-acquired lock")
        self._depth -= 1
        if not self._depth:
            self._set_owner(None)

    # `threading.Condition` uses the rest.

    def _is_owned(self) -> bool:
        return self._depth > 0 and self._owner is scheduler.current

    def _recursion_count(self) -> int:
        return self._depth if self._is_owned() else 0

    def _release_save(self) -> int:
        depth, self._depth = self._depth, 0
        self._set_owner(None)
        return depth

    def _acquire_restore(self, depth: int) -> None:
        self.acquire()
        self._depth = depth


class _local:
    """Takes the running thread's values as its `__dict__` before each use."""

    __slots__ = ("__dict__", "__weakref__", "_local__arguments")

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        if (args or kwargs) and cls.__init__ is object.__init__:
            raise TypeError("Initialization arguments are not supported")
        self = object.__new__(cls)
        object.__setattr__(self, "_local__arguments", (args, kwargs))
        _add_values(self)
        return self

    def __getattribute__(self, name: str) -> Any:
        _take_values(self)
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: object) -> None:
        _take_values(self)
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        _take_values(self)
        object.__delattr__(self, name)

    def __reduce__(self) -> str:
        raise TypeError("cannot pickle '_thread._local' object")


def _add_values(local: _local) -> None:
    table, key = scheduler.current.locals, id(local)
    table[key] = (ref(local, lambda _: table.pop(key, None)), {})
    object.__setattr__(local, "__dict__", table[key][1])


def _take_values(local: _local) -> None:
    if entry := scheduler.current.locals.get(id(local)):
        object.__setattr__(local, "__dict__", entry[1])
    else:
        _add_values(local)
        args, kwargs = object.__getattribute__(local, "_local__arguments")
        type(local).__init__(local, *args, **kwargs)


class _ThreadHandle:
    def __init__(self, ident: int = 0) -> None:
        self.ident = ident
        self._thread = Thread(ident)

    def is_done(self) -> bool:
        return self._thread.is_done

    def join(self, timeout: float | None = None) -> None:
        if not self._thread.is_done:
            scheduler.block(Wait(self.is_done, None if timeout is None or timeout < 0 else timeout))

    def _set_done(self) -> None:
        self._thread.is_done = True


def start_joinable_thread(
    function: Callable[[], object], handle: _ThreadHandle | None = None, daemon: bool = True
) -> _ThreadHandle:
    # Only a plugin that starts threads loads these.
    from contextvars import Context

    from .. import _top_level
    from .._threads import leftovers, resumable  # noqa: F401

    handle = handle or _ThreadHandle()
    thread = handle._thread
    handle.ident = thread.ident = next(_idents)
    thread.wait = Wait(timeout=0)
    thread.frames = _live(thread, resumable.run_frames(Context(), function, (), {}))
    if _top_level.is_building:
        _top_level.needs_node(thread)
    # It goes first, so that `Thread.start` can return before any other thread has run.
    scheduler.parked.insert(0, thread)
    return handle


def start_new_thread(function: Callable[..., object], args: tuple[Any, ...], kwargs: Any = None) -> int:
    return start_joinable_thread(lambda: function(*args, **kwargs or {})).ident


def _live(thread: Thread, frames: Generator[Wait, None, object]) -> Generator[Wait, None, None]:
    try:
        yield from frames
    except SystemExit:
        pass
    except BaseException as error:  # noqa: BLE001 - It must not reach the thread that this one runs on top of.
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        thread.is_done = True
        thread.locals.clear()


LockType = allocate_lock = lock
get_native_id = get_ident
_make_thread_handle = _ThreadHandle
