"""Runs one case on ordinary Python: a job for each line of stdin, and a line of stdout for each reply."""

import asyncio
import importlib
import inspect
import json
import os
import ssl
import sys
import traceback
from typing import Any


def refuse_other_hosts(event: str, arguments: tuple[Any, ...]) -> None:
    """A plugin's grants keep a library from its default host, and this does the same."""
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if (host.decode() if isinstance(host, bytes) else host) not in ("localhost", "127.0.0.1", "::1"):
        raise PermissionError(f"a case may not reach {host}")


def trust_our_authority() -> None:
    """As the `ca` grant does, also for a library that brings its own list of authorities."""
    load = ssl.SSLContext.load_verify_locations

    def load_with_ours(context: ssl.SSLContext, *arguments: Any, **options: Any) -> None:
        load(context, *arguments, **options)
        load(context, os.environ["SSL_CERT_FILE"])

    ssl.SSLContext.load_verify_locations = load_with_ours  # type: ignore[method-assign, assignment]


def main() -> None:
    sys.path[0] = os.getcwd()
    sys.addaudithook(refuse_other_hosts)
    trust_our_authority()
    run = importlib.import_module(sys.argv[1]).run
    model = next(iter(inspect.get_annotations(run).values()), None)
    with asyncio.Runner() as loop:
        for jobs, line in enumerate(sys.stdin, 1):
            try:
                value = run(model.model_validate_json(line) if model else json.loads(line))
                reply = json.dumps({"jobs": jobs, "value": loop.run(value) if inspect.iscoroutine(value) else value})
            except Exception:  # noqa: BLE001
                reply = json.dumps({"error": traceback.format_exc(limit=-4)})
            print(f"\nreply: {reply}", flush=True)


if __name__ == "__main__":
    main()
