"""Starts every server on free loopback ports, and writes the configuration that grants them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..cases import Case
from .certificates import certify
from .databases import mariadb, postgres, redis
from .mail import mail
from .process import server_folder
from .s3 import s3
from .server import Server
from .web import web

STARTERS = {"web": web, "s3": s3, "mail": mail, "redis": redis, "postgres": postgres, "mariadb": mariadb}


@dataclass(frozen=True)
class Servers:
    by_name: dict[str, Server]
    authority: Path

    @property
    def env(self) -> dict[str, str]:
        return {name: value for server in self.by_name.values() for name, value in server.env.items()}

    def grants(self, plugin: str, memory: str = "256MiB") -> str:
        """The plugin's table in thallo.toml."""
        servers = self.by_name.values()
        secrets = {name: server.http for server in servers for name in server.secrets}
        lines = [
            f"[plugin.{plugin}]",
            f"memory = {json.dumps(memory)}",
            f"ca = {json.dumps(str(self.authority))}",
            f"http = {json.dumps([origin for server in servers for origin in server.http])}",
            f"tcp = {json.dumps([address for server in servers for address in server.tcp])}",
            f"[plugin.{plugin}.sql]",
            *(f"{name} = {json.dumps(server.sql)}" for name, server in self.by_name.items() if server.sql),
            f"[plugin.{plugin}.env]",
            *(f"{name} = {json.dumps(value)}" for name, value in self.env.items() if name not in secrets),
            f"[plugin.{plugin}.secrets]",
            *(
                f"{name} = {{ value = {json.dumps(self.env[name])}, http = {json.dumps(origins)} }}"
                for name, origins in secrets.items()
            ),
        ]
        return "\n".join(lines) + "\n"


def needed_by(cases: list[Case]) -> list[str]:
    """The servers that the cases' headers name. Rust's cases also use the `sql` grant, and get all."""
    if any(case.language == "rust" for case in cases):
        return list(STARTERS)
    return sorted({"web"} | {check.server for case in cases for check in case.checks})


@contextmanager
def start(names: Iterable[str]) -> Iterator[Servers]:
    with ExitStack() as stack:
        certificates = certify(stack.enter_context(server_folder()))
        by_name = {name: stack.enter_context(STARTERS[name](certificates)) for name in names}
        yield Servers(by_name, certificates.authority)
