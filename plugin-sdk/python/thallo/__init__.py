"""Write Thallo job handlers in Python.

from thallo import Context, task

@task
def add(ctx: Context, pair: dict[str, int]) -> int:
    return pair["a"] + pair["b"]
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Child",
    "ChildError",
    "Context",
    "Database",
    "Denied",
    "Ended",
    "Ends",
    "Failed",
    "Fatal",
    "HostError",
    "Http",
    "Invalid",
    "Item",
    "Job",
    "Redis",
    "Response",
    "Retry",
    "Snooze",
    "State",
    "Task",
    "Throttle",
    "TooLarge",
    "Transaction",
    "Waiting",
    "batch",
    "task",
]

if TYPE_CHECKING:
    from ._batch import Item
    from ._children import Child, Ended
    from ._context import Context
    from ._errors import (
        ChildError,
        Denied,
        Failed,
        Fatal,
        HostError,
        Invalid,
        Retry,
        Snooze,
        Throttle,
        TooLarge,
        Waiting,
    )
    from ._follow_ups import Ends
    from ._http import Http, Response
    from ._job import Job
    from ._redis import Redis
    from ._sql import Database, Transaction
    from ._state import State
    from ._tasks import batch, task
    from ._typed_task import Task
else:
    # Each name is loaded at its first use, so that `import thallo.client` does not load the handlers' SDK.
    _NAMES_BY_MODULE = {
        "_batch": ("Item",),
        "_children": ("Child", "Ended"),
        "_context": ("Context",),
        "_errors": (
            "ChildError",
            "Denied",
            "Failed",
            "Fatal",
            "HostError",
            "Invalid",
            "Retry",
            "Snooze",
            "Throttle",
            "TooLarge",
            "Waiting",
        ),
        "_follow_ups": ("Ends",),
        "_http": ("Http", "Response"),
        "_job": ("Job",),
        "_redis": ("Redis",),
        "_sql": ("Database", "Transaction"),
        "_state": ("State",),
        "_tasks": ("batch", "task"),
        "_typed_task": ("Task",),
    }

    def __getattr__(name):
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f".{module}", __name__), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
