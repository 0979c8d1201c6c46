"""Why a call of a client failed."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._new_job import NewJob
    from ._records import Job


class ThalloError(Exception):
    """The base of the clients' errors. A fault in the node itself, with the code `internal`, has no subclass."""

    code: str | None = None
    """The API's code, such as `store_unavailable`, if the error is a node's answer."""

    may_have_acted: bool = False
    """Whether a node may have done what was asked, though it did not confirm it."""

    may_still_act: bool = False
    """Whether the request timed out, so that a slow node may be working on it even now."""

    stored: Sequence[Any] = ()
    """After `enqueue_all`: the handles of the jobs that were stored, in order."""

    conflicts: Mapping[int, str] = MappingProxyType({})
    """After `enqueue_all`: the reason for each job that was refused because another task has its id, by its index."""

    in_doubt: Sequence["NewJob[Any]"] = ()
    """The jobs that may or may not be stored. Each has an id, so `enqueue_all` can send them again."""


class Unreachable(ThalloError):
    """No node answered."""


class Unavailable(ThalloError):
    """The node is starting or busy, or its store is away or full."""


class Unauthorized(ThalloError):
    """The token is wrong, is missing or does not allow the call, or a node with no token does not serve this caller."""


class Refused(ThalloError, ValueError):
    """The job or the request is wrong or too large, and would be on any try."""


class Conflict(ThalloError):
    """The job's state does not allow the change, another job has its id or key, or the schedule is a file's."""

    code = "conflict"


class NotFound(ThalloError, LookupError):
    """The store has no job with that id, or no schedule with that name."""


class UnexpectedAnswer(ThalloError):
    """What answered is not a Thallo node."""


class IterationFailed(ThalloError):
    """The iterable of `enqueue_all` raised the `__cause__` of this error, after some of its jobs were stored."""


class ResultTimeout(ThalloError, TimeoutError):
    """The job did not end in time. It goes on."""


class JobFailed(ThalloError):
    """The job has ended without a result."""

    job: "Job"


class JobDead(JobFailed):
    """The job had a fatal error, or is out of attempts."""


class JobCancelled(JobFailed):
    """The job was cancelled."""
