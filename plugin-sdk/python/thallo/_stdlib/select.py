"""`select`, for our sockets. A file is always ready, as it is on Linux."""

import errno
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from .._net import descriptors
from .._net.channel import os_error
from .._net.descriptors import Waitable, wait_for
from .._threads.scheduler import READ, WRITE

__all__ = ["PIPE_BUF", "poll", "select"]

PIPE_BUF = 512

_native: Any = sys.modules["select"]


def select(
    readers: Iterable[Any], writers: Iterable[Any], others: Iterable[Any], timeout: float | None = None, /
) -> tuple[list[Any], list[Any], list[Any]]:
    if timeout is not None and timeout < 0:
        raise ValueError("timeout must be non-negative")
    groups = {READ: [(each, _fd(each)) for each in readers], WRITE: [(each, _fd(each)) for each in writers]}
    wanted: dict[int, int] = {}
    for event, group in groups.items():
        for _, fd in group:
            if _is_closed(fd):
                raise os_error(errno.EBADF)
            wanted[fd] = wanted.get(fd, 0) | event
    ready = _wait(wanted, timeout)
    readable, writable = ([each for each, fd in group if ready.get(fd, 0) & event] for event, group in groups.items())
    return readable, writable, []


class poll:
    def __init__(self) -> None:
        self._wanted: dict[int, int] = {}

    def register(self, fd: Any, eventmask: int = _native.POLLIN | _native.POLLOUT, /) -> None:
        events = (READ if eventmask & _native.POLLIN else 0) | (WRITE if eventmask & _native.POLLOUT else 0)
        self._wanted[_fd(fd)] = events

    def modify(self, fd: Any, eventmask: int, /) -> None:
        if _fd(fd) not in self._wanted:
            raise os_error(errno.ENOENT)
        self.register(fd, eventmask)

    def unregister(self, fd: Any, /) -> None:
        del self._wanted[_fd(fd)]

    def poll(self, timeout: float | None = None, /) -> list[tuple[int, int]]:
        if closed := [(fd, _native.POLLNVAL) for fd in self._wanted if _is_closed(fd)]:
            return closed
        ready = _wait(self._wanted, None if timeout is None or timeout < 0 else timeout / 1000)
        return [
            (fd, (_native.POLLIN if events & READ else 0) | (_native.POLLOUT if events & WRITE else 0))
            for fd, events in ready.items()
        ]


def _fd(file: Any) -> int:
    if not isinstance(file, int) and not hasattr(file, "fileno"):
        raise TypeError("argument must be an int, or have a fileno() method.")
    fd = file if isinstance(file, int) else int(file.fileno())
    if fd < 0:
        raise ValueError(f"file descriptor cannot be a negative integer ({fd})")
    return fd


def _is_closed(fd: int) -> bool:
    return fd >= descriptors.FIRST and fd not in descriptors.OPEN


def _wait(wanted: Mapping[int, int], timeout: float | None) -> dict[int, int]:
    files = {fd: events for fd, events in wanted.items() if fd < descriptors.FIRST and events}
    sockets = [(fd, descriptors.OPEN[fd].target, events) for fd, events in wanted.items() if fd >= descriptors.FIRST]
    targets: dict[Waitable, int] = {}
    for _, target, events in sockets:
        target.is_watched |= bool(events & READ)
        targets[target] = targets.get(target, 0) | events
    found = wait_for(targets, 0 if files else timeout)
    return files | {fd: ready for fd, target, events in sockets if (ready := found.get(target, 0) & events)}
