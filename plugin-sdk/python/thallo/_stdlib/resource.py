"""`resource`, for libraries that import it and seldom call it. The node sets a plugin's limits, and does not show them."""

from .os import unsupported

__all__ = [
    "RLIMIT_AS", "RLIMIT_CORE", "RLIMIT_CPU", "RLIMIT_DATA", "RLIMIT_NOFILE", "RLIMIT_STACK", "RLIM_INFINITY",
    "RUSAGE_CHILDREN", "RUSAGE_SELF", "error", "getpagesize", "getrlimit", "getrusage", "setrlimit",
]  # fmt: skip

RLIMIT_CPU, RLIMIT_DATA, RLIMIT_STACK, RLIMIT_CORE, RLIMIT_NOFILE, RLIMIT_AS = 0, 2, 3, 4, 7, 9
RLIM_INFINITY = RUSAGE_CHILDREN = -1
RUSAGE_SELF = 0
error = OSError

getrusage = unsupported("measure its use of resources")
setrlimit = unsupported("change its limits")


def getrlimit(resource: int, /) -> tuple[int, int]:
    return RLIM_INFINITY, RLIM_INFINITY


def getpagesize() -> int:
    return 65536
