"""Durations as callers give them. Text is read here, since `enqueue_in` has no node to judge it."""

import math
import re
from datetime import timedelta

from ._errors import Refused

Duration = timedelta | float | str
"""A `timedelta`, seconds, or text such as "250ms" or "1h 30m"."""

LONGEST = timedelta(days=36_500)

_MILLISECOND = timedelta(milliseconds=1)
_UNITS = {
    "ns nsec nanos": 1e-9,
    "us µs usec": 1e-6,
    "ms msec millis": 1e-3,
    "s sec secs second seconds": 1,
    "m min mins minute minutes": 60,
    "h hr hrs hour hours": 3_600,
    "d day days": 86_400,
    "w wk wks week weeks": 604_800,
    "M month months": 2_630_016,
    "y yr yrs year years": 31_557_600,
}
_SECONDS = {name: seconds for names, seconds in _UNITS.items() for name in names.split()}
_TERM = re.compile(r"\s*([0-9]+(?:\.[0-9]+)?)\s*([^\W\d]+)\s*")


def to_duration(value: object, what: str) -> timedelta:
    seconds = to_seconds(value, what)
    if seconds > LONGEST.total_seconds():
        raise Refused(f"{what} is past the limit of 100 years")
    return timedelta(seconds=seconds)


def to_period(value: object, what: str) -> timedelta:
    """A duration for a node: whole milliseconds, rounded up so that nothing happens early."""
    return -(-to_duration(value, what) // _MILLISECOND) * _MILLISECOND


def to_text(period: timedelta) -> str:
    return f"{period // _MILLISECOND}ms"


def to_seconds(value: object, what: str) -> float:
    """A duration that has already passed, as in `deadline - now`, counts as zero."""
    if isinstance(value, timedelta):
        return max(value.total_seconds(), 0)
    if isinstance(value, str):
        terms = _TERM.findall(value)
        if terms and not _TERM.sub("", value) and all(unit in _SECONDS for _, unit in terms):
            return sum(float(number) * _SECONDS[unit] for number, unit in terms)
    elif not isinstance(value, bool) and (isinstance(value, int) or isinstance(value, float) and not math.isnan(value)):
        return max(value, 0)
    raise Refused(f'{what} must be a timedelta, seconds, or text such as "250ms" or "1h 30m", not {value!r}')
