"""What a job keeps of its signals and its children, from one attempt to the next."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from .._children import EndState
from .._follow_ups import Ends
from ._records import FollowUp
from ._rules import NewJob

MAX_SIGNALS = 1000
_MAX_SIGNAL_BYTES = 16 << 20


@dataclass(frozen=True)
class End:
    """The record `ended` of the WIT."""

    id: str
    state: EndState
    value: bytes = b""


def count_ends(ends: list[End]) -> Ends:
    counts = Counter(end.state for end in ends)
    return Ends(counts["succeeded"], counts["dead"], counts["cancelled"], counts["duplicate"])


@dataclass
class Reception:
    """One `receive` of a name. It is settled once it has a value or has timed out, and then never changes."""

    deadline: datetime | None
    is_settled: bool = False
    value: bytes | None = None


class Mailbox:
    """The signals that a job was sent, and what each of its receives got."""

    def __init__(self) -> None:
        self._unread: dict[str, list[tuple[datetime, bytes]]] = defaultdict(list)
        self._receptions: dict[str, list[Reception]] = defaultdict(list)
        self._count = self._bytes = 0

    def add(self, name: str, value: bytes, now: datetime) -> bool:
        """Gives whether there was room for it."""
        if self._count == MAX_SIGNALS or self._bytes + len(value) > _MAX_SIGNAL_BYTES:
            return False
        self._count, self._bytes = self._count + 1, self._bytes + len(value)
        self._unread[name].append((now, value))
        return True

    def receive(self, name: str, index: int, deadline: datetime | None, now: datetime) -> Reception:
        """The receive of `name` with this index in an attempt. `deadline` counts only when it is first reached."""
        receptions, unread = self._receptions[name], self._unread[name]
        if index == len(receptions):
            receptions.append(Reception(deadline))
        reception = receptions[index]
        if reception.is_settled:
            return reception
        if unread and (reception.deadline is None or unread[0][0] <= reception.deadline):
            reception.is_settled, reception.value = True, unread.pop(0)[1]
        elif reception.deadline is not None and reception.deadline <= now:
            reception.is_settled = True
        return reception


@dataclass(eq=False)
class CalledChild:
    """A child as its parent sees it."""

    follow_up: FollowUp
    spec: NewJob
    is_stored: bool = False
    ends: list[End] = field(default_factory=list)
    """It ends again after each retry by an operator."""
    retries: int = 0
    index_read: int = 0
    """Which of its ends the parent gets."""

    @property
    def end(self) -> End | None:
        return self.ends[self.index_read] if self.index_read < len(self.ends) else None


@dataclass
class SavedCall:
    children: list[CalledChild]
    must_read_again: bool = False
    """Set by an operator's retry of the parent."""

    def ends(self) -> list[End] | None:
        """`None` while any child has not ended."""
        if self.must_read_again:
            self.must_read_again = False
            for child in self.children:
                if child.end is not None and child.end.state != "succeeded":
                    child.index_read = child.retries
        ends = [end for child in self.children if (end := child.end) is not None]
        return ends if len(ends) == len(self.children) else None


@dataclass
class History:
    """All that a job's later attempts get again."""

    steps: dict[str, bytes] = field(default_factory=dict)
    mailbox: Mailbox = field(default_factory=Mailbox)
    calls: dict[str, SavedCall] = field(default_factory=dict)


@dataclass(frozen=True)
class SignalWait:
    name: str
    deadline: datetime | None


@dataclass(frozen=True)
class ChildrenWait:
    name: str
    unfinished: list[CalledChild]
