"""Jobs that wait for a time."""

import heapq
import itertools
from datetime import datetime

from ._entry import Entry


class Timers:
    """A job has one timer at most. Those with the same time come in the order in which they were set."""

    def __init__(self) -> None:
        self._heap: list[tuple[datetime, int, Entry]] = []
        # The heap also has timers that were cancelled or replaced, whose tickets are not here.
        self._tickets: dict[Entry, int] = {}
        self._numbers = itertools.count()

    def set(self, entry: Entry, due: datetime) -> None:
        self._tickets[entry] = ticket = next(self._numbers)
        heapq.heappush(self._heap, (due, ticket, entry))

    def cancel(self, entry: Entry) -> None:
        self._tickets.pop(entry, None)

    def next_due(self) -> datetime | None:
        while self._heap:
            due, ticket, entry = self._heap[0]
            if self._tickets.get(entry) == ticket:
                return due
            heapq.heappop(self._heap)
        return None

    def pop_due(self, now: datetime) -> Entry | None:
        if (due := self.next_due()) is None or due > now:
            return None
        self.cancel(entry := heapq.heappop(self._heap)[-1])
        return entry
