"""`fcntl`, for libraries that import it and seldom call it. A lock fails, since it could not keep others out."""

from .os import unsupported

__all__ = [
    "FD_CLOEXEC", "F_GETFD", "F_GETFL", "F_SETFD", "F_SETFL", "LOCK_EX", "LOCK_NB", "LOCK_SH", "LOCK_UN", "fcntl",
    "flock", "ioctl", "lockf",
]  # fmt: skip

FD_CLOEXEC = 1
F_GETFD, F_SETFD, F_GETFL, F_SETFL = 1, 2, 3, 4
LOCK_SH, LOCK_EX, LOCK_NB, LOCK_UN = 1, 2, 4, 8

ioctl = _refuse = unsupported("control a file descriptor")
flock = lockf = unsupported("lock a file")


def fcntl(fd: object, command: int, argument: object = 0, /) -> int:
    """No other program can inherit a descriptor here, so each counts as closed on exec."""
    if command not in (F_GETFD, F_SETFD):
        _refuse()
    return FD_CLOEXEC if command == F_GETFD else 0
