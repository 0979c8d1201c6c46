"""Redis, PostgreSQL and MariaDB. Each wants a password, and both SQL servers have a table `notes`."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .certificates import Certificates
from .process import SERVER_USER, daemon, free_port, output, server_folder
from .server import PASSWORD, USER, Server

NOTES = "CREATE TABLE notes (id varchar(64) PRIMARY KEY, body varchar(200))"


@contextmanager
def redis(certificates: Certificates) -> Iterator[Server]:
    port, tls_port = free_port(), free_port()
    options = f"--bind 127.0.0.1 --port {port} --tls-port {tls_port} --tls-auth-clients no --requirepass {PASSWORD}"
    files = "--tls-cert-file server.crt --tls-key-file server.key"
    client = f"redis-cli --raw --no-auth-warning -a {PASSWORD} -p {port}".split()
    with (
        server_folder(certificates.certificate, certificates.key) as folder,
        daemon(f"redis-server {options} {files}".split(), folder, lambda log: "Ready to accept connections" in log),
    ):
        yield Server(
            env={
                "REDIS_URL": f"redis://:{PASSWORD}@localhost:{port}/0",
                "REDIS_TLS_URL": f"rediss://:{PASSWORD}@localhost:{tls_port}/0",
            },
            tcp=[f"localhost:{port}", f"localhost:{tls_port}"],
            ask=lambda command: output([*client, *command.split()]),
        )


@contextmanager
def postgres(certificates: Certificates) -> Iterator[Server]:
    """It takes only connections with TLS and SCRAM."""
    port = free_port()
    url = f"postgresql://{USER}:{PASSWORD}@localhost:{port}/postgres"
    # Debian keeps the server's programs off the PATH.
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=Path("initdb")).parent

    def ask(sql: str) -> str:
        return output([programs / "psql", "-XAtq", "-F", " ", "-c", sql, url])

    with server_folder(certificates.certificate, certificates.key) as folder:
        (folder / "password").write_text(PASSWORD)
        (folder / "rules").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
        setup = f"-D data -U {USER} --pwfile password --auth scram-sha-256 --encoding UTF8 --locale C --no-sync"
        output([programs / "initdb", *setup.split()], folder, SERVER_USER)
        command: list[str | Path] = [programs / "postgres", *f"-D data -h 127.0.0.1 -p {port} -F -l -k".split(), folder]
        for setting, file in {"hba_file": "rules", "ssl_cert_file": "server.crt", "ssl_key_file": "server.key"}.items():
            command.append(f"--{setting}={folder / file}")
        with daemon(command, folder, lambda log: "ready to accept connections" in log, SERVER_USER, signal.SIGQUIT):
            ask(NOTES)
            yield Server(env={"POSTGRES_URL": url}, tcp=[f"localhost:{port}"], sql=url, ask=ask)


@contextmanager
def mariadb(certificates: Certificates) -> Iterator[Server]:
    """It offers TLS, and does not insist on it."""
    port = free_port()
    url = f"mysql://{USER}:{PASSWORD}@localhost:{port}/shop"
    # A user's PATH often lacks /usr/sbin.
    program = next(Path("/usr/sbin").glob("mariadbd"), Path("mariadbd"))
    with server_folder(certificates.certificate, certificates.key) as folder:
        storage = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M"]
        output(
            ["mariadb-install-db", *storage, "--auth-root-authentication-method=normal", "--skip-test-db"],
            folder,
            SERVER_USER,
        )
        options = [f"--port={port}", "--bind-address=127.0.0.1", "--skip-name-resolve", f"--socket={folder}/socket"]
        options += [f"--ssl-cert={folder}/server.crt", f"--ssl-key={folder}/server.key"]
        client = ["mariadb", "--no-defaults", "--default-character-set=utf8mb4", "-NBr", "-uroot", f"-S{folder}/socket"]
        with daemon([program, *storage, *options], folder, lambda log: "ready for connections" in log, SERVER_USER):
            account = f"GRANT ALL ON shop.* TO {USER} IDENTIFIED BY '{PASSWORD}'"
            output([*client, "-e", f"CREATE DATABASE shop CHARACTER SET utf8mb4; USE shop; {NOTES}; {account}"])
            yield Server(
                env={"MYSQL_URL": url},
                sql=url,
                tcp=[f"localhost:{port}"],
                ask=lambda sql: output([*client, "-e", sql, "shop"]),
            )
