"""The ready jobs of a test node. Tenants take turns, and priority orders each one's own jobs."""

import itertools
from bisect import bisect_left, insort

from ._entry import Entry

# A queue and a tenant. All jobs with no tenant share one line.
LineKey = tuple[str, str] | None


class Turns:
    def __init__(self) -> None:
        # In the order of their turns. None of them is empty.
        self._lines: dict[LineKey, list[Entry]] = {}
        # Each line is sorted by this: the highest priority first, and then a number that counts up.
        self._ranks: dict[Entry, tuple[int, int]] = {}
        self._tickets = itertools.count(1)

    def push(self, entry: Entry) -> None:
        self._insert(entry, next(self._tickets))

    def push_front(self, entry: Entry) -> None:
        """Puts it before the other jobs of its priority, and gives its tenant the next turn."""
        self._insert(entry, -next(self._tickets))
        self._lines = {_line_key(entry): self._lines[_line_key(entry)]} | self._lines

    def pop(self) -> Entry | None:
        """The first job of the line whose turn it is."""
        if not self._lines:
            return None
        key = next(iter(self._lines))
        line = self._lines[key] = self._lines.pop(key)
        self.discard(entry := line[0])
        return entry

    def line_of(self, entry: Entry) -> list[Entry]:
        """The ready jobs of this job's tenant, in order."""
        return self._lines.get(_line_key(entry), [])

    def discard(self, entry: Entry) -> None:
        if entry in self._ranks:
            line = self.line_of(entry)
            del line[bisect_left(line, self._ranks[entry], key=self._ranks.__getitem__)], self._ranks[entry]
            if not line:
                del self._lines[_line_key(entry)]

    def _insert(self, entry: Entry, ticket: int) -> None:
        self._ranks[entry] = -entry.spec.priority, ticket
        insort(self._lines.setdefault(_line_key(entry), []), entry, key=self._ranks.__getitem__)


def _line_key(entry: Entry) -> LineKey:
    return None if entry.spec.tenant is None else (entry.record.queue, entry.spec.tenant)
