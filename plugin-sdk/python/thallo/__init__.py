"""Write Thallo job handlers in Python.

from thallo import Context, task

@task
def add(ctx: Context, pair: dict[str, int]) -> int:
    return pair["a"] + pair["b"]
"""

from ._context import Context, Job
from ._errors import Denied, Failed, Fatal, HostError, Invalid, Retry, Snooze, TooLarge
from ._follow_ups import Ends
from ._http import Http, Response
from ._redis import Redis
from ._sql import Database, Transaction
from ._state import State
from ._tasks import task

__all__ = [
    "Context",
    "Database",
    "Denied",
    "Ends",
    "Failed",
    "Fatal",
    "HostError",
    "Http",
    "Invalid",
    "Job",
    "Redis",
    "Response",
    "Retry",
    "Snooze",
    "State",
    "TooLarge",
    "Transaction",
    "task",
]
