"""Clears up after a job, so that nothing of it acts in the instance's next job.

A layer registers here when it is first imported, so a plugin runs only the hooks of what it uses.
"""

from collections.abc import Callable
from enum import IntEnum, auto

from ._host import interface

Hook = Callable[[], None]

GRACE = 2.0
"""For how many seconds cancelled tasks may clean up, and busy threads may go on, once the handler has ended."""

_instance = interface("instance")


class Phase(IntEnum):
    """The hooks run in this order."""

    CANCEL_ALARM = auto()
    CANCEL_TASKS = auto()
    FINISH_THREADS = auto()
    CLOSE_STREAMS = auto()
    EMPTY_LOOP = auto()
    CHECK_LOOPS = auto()


_hooks: list[tuple[Phase, Hook]] = []


def at_job_end(phase: Phase, hook: Hook) -> None:
    _hooks.append((phase, hook))
    _hooks.sort(key=lambda entry: entry[0])


def retire() -> None:
    """Has the node drop this instance after the job, for what cannot be cleared up."""
    _instance.retire()


def end_job() -> None:
    for _, hook in _hooks.copy():
        try:
            hook()
        except BaseException:  # noqa: BLE001 - The job's outcome is settled, whatever its leftovers raise.
            retire()
