"""`multiprocessing.pool`: lets `ThreadPool` work. It wakes its own threads with a pipe, which WASI lacks."""

import socket
import sys
from types import SimpleNamespace
from typing import Any

__all__: list[str] = []

pool: Any = sys.modules["multiprocessing.pool"]


class _Notifier:
    """As much of `multiprocessing.SimpleQueue` as a pool uses. It only ever sends `None`."""

    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._count = 0

    def put(self, item: None) -> None:
        self._count += self._writer.send(b"\0")

    def get(self) -> None:
        self._count -= len(self._reader.recv(1))

    def empty(self) -> bool:
        return self._count == 0


def _initialize(self: Any, processes: int | None = None, initializer: Any = None, initargs: Any = ()) -> None:
    pool.Pool.__init__(self, processes, initializer, initargs, context=SimpleNamespace(SimpleQueue=_Notifier))


pool.ThreadPool.__init__ = _initialize
