"""Enqueue jobs and follow them, from an application.

from thallo.client import Client

with Client() as client:
    print(client.enqueue("math.add", {"a": 2, "b": 3}).result(timeout=30))
"""

from .._typed_task import Task
from ._async import AsyncClient, AsyncEventStream, AsyncJobHandle
from ._errors import (
    Conflict,
    IterationFailed,
    JobCancelled,
    JobDead,
    JobFailed,
    NotFound,
    Refused,
    ResultTimeout,
    ThalloError,
    Unauthorized,
    Unavailable,
    UnexpectedAnswer,
    Unreachable,
)
from ._new_job import JobFields, NewJob
from ._records import (
    Call,
    Event,
    Failure,
    Job,
    JobState,
    LogLine,
    Progress,
    Schedule,
    ScheduledRun,
    Signal,
    SignalReceipt,
    Tenant,
    Usage,
    WaitingFor,
    WaitReason,
)
from ._sync import Client, EventStream, JobHandle

__all__ = [
    "AsyncClient",
    "AsyncEventStream",
    "AsyncJobHandle",
    "Call",
    "Client",
    "Conflict",
    "Event",
    "EventStream",
    "Failure",
    "IterationFailed",
    "Job",
    "JobCancelled",
    "JobDead",
    "JobFailed",
    "JobFields",
    "JobHandle",
    "JobState",
    "LogLine",
    "NewJob",
    "NotFound",
    "Progress",
    "Refused",
    "ResultTimeout",
    "Schedule",
    "ScheduledRun",
    "Signal",
    "SignalReceipt",
    "Task",
    "Tenant",
    "ThalloError",
    "Unauthorized",
    "Unavailable",
    "UnexpectedAnswer",
    "Unreachable",
    "Usage",
    "WaitReason",
    "WaitingFor",
]
