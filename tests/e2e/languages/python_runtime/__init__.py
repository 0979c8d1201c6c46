"""The tasks that ../python_runtime.rs runs."""

from . import interpreter, jobs, network, threads  # noqa: F401
