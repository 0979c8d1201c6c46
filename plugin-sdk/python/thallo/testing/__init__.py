"""Runs handlers natively, under pytest or any other runner, with no node and no WebAssembly.

from thallo.testing import TestJob

def test_greets_by_name():
    assert TestJob({"name": "Ada"}).run(greet).result == "Hello, Ada!"

A `TestNode` adds grants, state and a clock, and can run a job with its retries and follow-ups to the end.
`FakeClient` and `FakeAsyncClient` stand in for the clients, in tests of code that enqueues.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._job import TestJob
from ._node import TestNode
from ._records import FollowUp, JobRecord, Report, Request, SentSignal
from ._servers import HttpReply
from ._worker import NeverEnds

__all__ = [
    "FakeAsyncClient",
    "FakeClient",
    "FollowUp",
    "HttpReply",
    "JobRecord",
    "NeverEnds",
    "Report",
    "Request",
    "SentSignal",
    "TestJob",
    "TestNode",
]

if TYPE_CHECKING:
    from ._client import FakeAsyncClient, FakeClient
else:

    def __getattr__(name):
        # The clients need httpx, and a test of handlers does not.
        if name in __all__:
            return getattr(import_module("._client", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
