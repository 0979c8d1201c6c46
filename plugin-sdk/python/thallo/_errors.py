"""How a handler ends without a result, and why a call on the node failed."""

from datetime import timedelta

Duration = float | timedelta
"""Seconds, or a `timedelta`."""


def to_timedelta(duration: Duration) -> timedelta:
    return duration if isinstance(duration, timedelta) else timedelta(seconds=duration)


class Fatal(Exception):
    """Ends the job as dead, whatever attempts it has left."""


class ChildError(Fatal):
    """A child or a follow-up has ended without a result. Uncaught, the job is dead: a retry would get the same."""

    def __init__(self, id: str, state: str, message: str = "") -> None:
        super().__init__(id, state, message)
        self.id = id
        self.state = state
        """`dead` or `cancelled`, or for a follow-up also `duplicate`."""
        self.message = message
        """The error of a dead job. It is empty for any other."""

    def __str__(self) -> str:
        state = "a duplicate" if self.state == "duplicate" else self.state
        return f"the child {self.id} is {state}" + (f": {self.message}" if self.message else "")


class Retry(Exception):
    """Fails the attempt. The next starts `after` this long, or follows the partition's backoff."""

    def __init__(self, message: str, *, after: Duration | None = None) -> None:
        super().__init__(message)
        self.after = None if after is None else to_timedelta(after)


class Snooze(BaseException):
    """Runs the job again after `delay`, with no attempt spent. `except Exception` lets it pass."""

    def __init__(self, delay: Duration) -> None:
        super().__init__(delay)
        self.delay = to_timedelta(delay)


class Throttle(Snooze):
    """A `Snooze` during which no other job of this job's tenant starts either, on any node. It suits a 429."""


class Waiting(Snooze):
    """The job has to wait for a signal or for children. Its attempt ends as that wait, even if this is caught."""

    def __init__(self) -> None:
        super().__init__(0)


class HostError(Exception):
    """The node did not do what the handler asked."""


class Denied(HostError):
    """The configuration does not grant it, and the text names the key to add. Uncaught, the job retries."""


class Invalid(HostError):
    """The request is wrong, and would be on any attempt. Uncaught, the job is dead."""


class TooLarge(HostError):
    """It is past a limit, which the text names. Uncaught, the job is dead."""


class Failed(HostError):
    """A server failed or refused. Uncaught, the job retries."""
