"""File descriptors for what `select` can wait on, and the wait itself."""

from collections.abc import Mapping
from itertools import count

from .._threads import scheduler
from .._threads.scheduler import READ, WRITE, Wait

FIRST = 1_000_000
"""Lower numbers are WASI's, for files."""


class Waitable:
    """A stream, a call or one end of a socket pair."""

    id = 0
    """Its id at the node, or 0 while there is nothing to ask the node."""
    is_watched = False
    """Whether its owner has ever looked for events without waiting for an answer to its own request."""

    def known_events(self) -> int:
        """The events that hold without asking the node."""
        return 0

    def node_events(self, events: int) -> int:
        """The node's events that stand for these."""
        return events


class Descriptor:
    def __init__(self, target: Waitable) -> None:
        self.target = target
        self.number = next(_numbers)
        OPEN[self.number] = self

    def close(self) -> None:
        OPEN.pop(self.number, None)


OPEN: dict[int, Descriptor] = {}
_numbers = count(FIRST)


def wait_for(wanted: Mapping[Waitable, int], timeout: float | None) -> dict[Waitable, int]:
    """Gives those that have some of their wanted events, or none once the time is up."""
    asked = {each.id: each.node_events(events) for each, events in wanted.items() if each.id and events}
    wait = Wait(lambda: any(each.known_events() & events for each, events in wanted.items()), timeout, asked)
    wait.needs_threads = not asked or len(asked) < len(wanted)
    scheduler.block(wait)
    found = {}
    for each, events in wanted.items():
        from_node = wait.events.get(each.id, 0)
        ready = each.known_events() | sum(event for event in (READ, WRITE) if each.node_events(event) & from_node)
        if ready & events:
            found[each] = ready & events
    return found
