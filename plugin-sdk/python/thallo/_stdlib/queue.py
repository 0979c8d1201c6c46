"""`_queue`. The real `SimpleQueue` would wait in C, where no other thread can get its turn."""

from _queue import Empty
from collections import deque
from typing import Generic, TypeVar

from .._threads import scheduler

__all__ = ["SimpleQueue"]

T = TypeVar("T")


class SimpleQueue(Generic[T]):
    def __init__(self) -> None:
        self._items: deque[T] = deque()

    def put(self, item: T, block: bool = True, timeout: float | None = None) -> None:
        self._items.append(item)

    def get(self, block: bool = True, timeout: float | None = None) -> T:
        if block and timeout is not None and timeout < 0:
            raise ValueError("'timeout' must be a non-negative number")
        if block and not self._items:
            scheduler.block(scheduler.Wait(self.qsize, timeout))
        if not self._items:
            raise Empty
        return self._items.popleft()

    def put_nowait(self, item: T) -> None:
        self._items.append(item)

    def get_nowait(self) -> T:
        return self.get(block=False)

    def empty(self) -> bool:
        return not self._items

    def qsize(self) -> int:
        return len(self._items)
