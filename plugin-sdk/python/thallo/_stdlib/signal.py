"""`_signal`. No signal comes from outside a plugin, and an alarm rings only while the main thread waits."""

import sys
from time import monotonic
from typing import Any

from .._job_end import Phase, at_job_end
from .._threads import scheduler

__all__ = ["ITIMER_REAL", "alarm", "getitimer", "set_wakeup_fd", "setitimer", "siginterrupt", "valid_signals"]

ITIMER_REAL = 0

_native: Any = sys.modules["_signal"]
_interval = 0.0


def getitimer(which: int, /) -> tuple[float, float]:
    if which != ITIMER_REAL:
        raise OSError("a plugin has only the timer ITIMER_REAL")
    return (max(scheduler.alarm[0] - monotonic(), 1e-6), _interval) if scheduler.alarm else (0.0, 0.0)


def setitimer(which: int, seconds: float, interval: float = 0.0, /) -> tuple[float, float]:
    global _interval
    previous, _interval = getitimer(which), interval
    scheduler.alarm = (monotonic() + seconds, _ring) if seconds else None
    return previous


def alarm(seconds: int, /) -> int:
    return int(-(-setitimer(ITIMER_REAL, seconds)[0] // 1))


def _ring() -> None:
    setitimer(ITIMER_REAL, _interval, _interval)
    handler = _native.getsignal(_native.SIGALRM)
    if callable(handler):
        handler(_native.SIGALRM, sys._getframe())
    elif handler != _native.SIG_IGN:
        raise SystemExit("SIGALRM has no handler")


def valid_signals() -> set[int]:
    return set(range(1, _native.NSIG))


def set_wakeup_fd(fd: int, /, *, warn_on_full_buffer: bool = True) -> int:
    """asyncio calls this and `siginterrupt` when it is given a signal's handler."""
    return -1


def siginterrupt(signalnum: int, flag: bool, /) -> None:
    pass


def _cancel_alarm() -> None:
    scheduler.alarm = None


at_job_end(Phase.CANCEL_ALARM, _cancel_alarm)
