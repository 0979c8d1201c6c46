"""Starts and stops the programs that the runner needs."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

PATIENCE_SECONDS = 180
# PostgreSQL and MariaDB refuse to run as root.
SERVER_USER = 65534 if os.geteuid() == 0 else None

_ports_given: set[int] = set()


def free_port() -> int:
    """A loopback port that nothing listens on, and that this function has not given before."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port: int = listener.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


@contextmanager
def server_folder(*files: Path) -> Iterator[Path]:
    """A temporary folder with copies of `files`, all owned by the user whom servers run as."""
    with tempfile.TemporaryDirectory(prefix="thallo-libraries-") as name:
        copies = [Path(shutil.copy(file, name)) for file in files]
        for path in [Path(name), *copies]:
            path.chmod(0o700 if path.is_dir() else 0o600)
            if SERVER_USER is not None:
                os.chown(path, SERVER_USER, SERVER_USER)
        yield Path(name)


def output(command: Sequence[str | Path], folder: Path | None = None, user: int | None = None) -> str:
    """What a command that must succeed prints."""
    ran = subprocess.run(
        command,
        cwd=folder,
        user=user,
        group=user,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if ran.returncode != 0:
        raise RuntimeError(f"{command[0]} failed: {ran.stderr or ran.stdout}")
    return ran.stdout.strip()


@contextmanager
def daemon(
    command: Sequence[str | Path],
    folder: Path,
    is_ready: Callable[[str], bool],
    user: int | None = None,
    stop: signal.Signals = signal.SIGKILL,
) -> Iterator[None]:
    """Runs a server in `folder` for the length of the block, which starts once `is_ready` accepts its log."""
    log = folder / "server.log"
    with log.open("w") as file:
        process = subprocess.Popen(
            command, cwd=folder, user=user, group=user, stdin=subprocess.DEVNULL, stdout=file, stderr=file
        )
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not is_ready(text := log.read_text(errors="replace")):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{text[-4000:]}")
            time.sleep(0.1)
        yield
    finally:
        process.send_signal(stop)
        process.wait()
