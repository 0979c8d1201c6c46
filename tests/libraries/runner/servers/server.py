"""What the runner knows of any server."""

from collections.abc import Callable
from dataclasses import dataclass, field

USER = "app"
PASSWORD = "hunter2"


@dataclass(frozen=True)
class Server:
    # The variables by which a handler finds it.
    env: dict[str, str]
    # Answers the question in a case's `server` line, from what the server has received.
    ask: Callable[[str], str]
    # The grants that a plugin needs to reach it.
    http: list[str] = field(default_factory=list)
    tcp: list[str] = field(default_factory=list)
    sql: str | None = None
    # The variables that a plugin gets as secrets, which may go to the origins of `http`.
    secrets: list[str] = field(default_factory=list)
