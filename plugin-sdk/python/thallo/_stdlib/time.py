"""`time`: other threads run during a sleep, and `strftime` has the directives of Linux."""

import re
from time import localtime, monotonic, monotonic_ns
from time import strftime as _strftime
from typing import Any

from .._threads import scheduler

__all__ = ["process_time", "process_time_ns", "sleep", "strftime", "thread_time", "thread_time_ns"]

_DIRECTIVE = r"%([-_0^]*)[EO]?(.?)"
# WASI lacks %k and %l. They are %H and %I, padded with a space.
_SPACE_PADDED = {"k": "H", "l": "I"}


def sleep(seconds: float, /) -> None:
    if not seconds >= 0:
        raise ValueError("sleep length must be non-negative")
    scheduler.block(scheduler.Wait(timeout=seconds))


def strftime(format: str, moment: Any = None, /) -> str:
    """WASI's gives an empty string for the whole format if it lacks one directive."""
    moment = localtime() if moment is None else moment
    return _strftime(format, moment) or re.sub(_DIRECTIVE, lambda found: _convert(found, moment), format)


def _convert(directive: re.Match[str], moment: Any) -> str:
    flags, letter = directive.groups()
    padding = flags.replace("^", "")[-1:]
    if letter in _SPACE_PADDED:
        return _strftime(f"%{padding or '_'}{_SPACE_PADDED[letter]}", moment)
    if letter == "P":
        return _strftime("%p", moment).lower()
    text = _strftime(f"%{padding}{letter}", moment)
    # A zone may really be empty. Linux leaves any other directive that it does not know as it is.
    if not text and letter not in ("z", "Z"):
        return directive[0]
    return text.upper() if "^" in flags else text


# WASI has no CPU clock. Its C library counts the time since it was loaded, which was during the build.
process_time = thread_time = monotonic
process_time_ns = thread_time_ns = monotonic_ns
