"""`time`: other threads run during a sleep, and the CPU clocks follow the monotonic one."""

from time import monotonic, monotonic_ns

from .._threads import scheduler

__all__ = ["process_time", "process_time_ns", "sleep", "thread_time", "thread_time_ns"]


def sleep(seconds: float, /) -> None:
    if not seconds >= 0:
        raise ValueError("sleep length must be non-negative")
    scheduler.block(scheduler.Wait(timeout=seconds))


# WASI has no CPU clock. Its C library counts the time since it was loaded, which was during the build.
process_time = thread_time = monotonic
process_time_ns = thread_time_ns = monotonic_ns
