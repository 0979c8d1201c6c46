"""`os`: a plugin is an ordinary user's process, and each instance is a fork of the build."""

import errno
import os
from collections.abc import Callable
from typing import NoReturn

__all__ = [
    "WNOHANG", "fchmod", "getegid", "geteuid", "getgid", "getgroups", "getloadavg", "getlogin", "getpid", "getppid",
    "getuid", "kill", "pipe", "register_at_fork", "system", "umask", "waitpid", "waitstatus_to_exitcode",
]  # fmt: skip

USER, USER_ID, HOME = "plugin", 1000, "/tmp"
WNOHANG = 1

_pid, _mask = os.getpid(), 0o022
_fork_hooks: list[Callable[[], object]] = []


def become_new_process() -> None:
    """Libraries watch for a fork in these two ways, and then renew their random state, threads and connections."""
    global _pid
    _pid = 100 + int.from_bytes(os.urandom(3))
    for hook in _fork_hooks.copy():
        hook()


def register_at_fork(
    *,
    before: Callable[[], object] | None = None,
    after_in_parent: object = None,
    after_in_child: Callable[[], object] | None = None,
) -> None:
    # The hook of `threading` would forget the threads that top-level code started, which do go on.
    if after_in_child is not None and getattr(after_in_child, "__module__", None) != "threading":
        _fork_hooks.append(after_in_child)
        # The child's hook may release locks that this one takes. As in a fork, these run first, the newest first.
        if before is not None:
            _fork_hooks.insert(0, before)


def getpid() -> int:
    return _pid


def getppid() -> int:
    return 1


def getuid() -> int:
    return USER_ID


def getgroups() -> list[int]:
    return [USER_ID]


def getlogin() -> str:
    return USER


def umask(mask: int, /) -> int:
    """WASI's files have no permissions, so the mask is only remembered."""
    global _mask
    previous, _mask = _mask, mask & 0o777
    return previous


def fchmod(fd: int, mode: int) -> None:
    """Like `chmod`, it changes nothing."""


def unsupported(what: str) -> Callable[..., NoReturn]:
    """A function that fails as a system call does on a system that lacks it."""

    def fail(*args: object, **kwargs: object) -> NoReturn:
        raise OSError(errno.ENOSYS, f"a plugin cannot {what}")

    return fail


geteuid = getgid = getegid = getuid
kill = pipe = system = waitpid = unsupported("start other processes, signal them, or make pipes")
waitstatus_to_exitcode = waitpid
getloadavg = unsupported("see the machine's load")
