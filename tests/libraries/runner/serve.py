"""Keeps every server running, for trying a library by hand: `python -m runner.serve FOLDER [PLUGIN..]`."""

import argparse
import shlex
import signal
from contextlib import suppress
from pathlib import Path

from . import servers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write thallo.toml, and env.sh for native programs")
    parser.add_argument("plugins", nargs="*", default=["hello"], help="the plugins that get the grants")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with servers.start(servers.STARTERS) as running, suppress(KeyboardInterrupt):
        options.folder.mkdir(parents=True, exist_ok=True)
        (options.folder / "thallo.toml").write_text("\n".join(map(running.grants, options.plugins)))
        trust = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"]
        env = running.env | dict.fromkeys(trust, str(running.authority))
        (options.folder / "env.sh").write_text("".join(f"export {k}={shlex.quote(v)}\n" for k, v in env.items()))
        print(
            f"The servers are running, and {options.folder / 'thallo.toml'} grants them. Ctrl-C stops them.", flush=True
        )
        signal.pause()


if __name__ == "__main__":
    main()
