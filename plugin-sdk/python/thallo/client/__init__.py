"""Enqueue jobs and follow them, from an application.

from thallo.client import Client

with Client() as client:
    print(client.enqueue("math.add", {"a": 2, "b": 3}).result(timeout=30))
"""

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
    Event,
    Failure,
    Job,
    JobState,
    LogLine,
    Progress,
    Schedule,
    ScheduledRun,
    Tenant,
    Usage,
    WaitingFor,
    WaitReason,
)
from ._sync import Client, EventStream, JobHandle
from ._task import Task

__all__ = [
    "AsyncClient",
    "AsyncEventStream",
    "AsyncJobHandle",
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
