"""Runs cases on a plugin that is already built, as the end-to-end tests do. It prints each failure."""

import argparse
import sys
from pathlib import Path

from . import node, servers
from .cases import find


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("thallo", type=Path, help="the binary")
    parser.add_argument("plugin", type=Path, help="a plugin with a task for each case, as the runner writes them")
    parser.add_argument("cases", nargs="+", help="such as python/requests")
    options = parser.parse_args()
    node.forget_user_settings()
    by_label = {case.label: case for case in find([])}
    cases = [by_label[label] for label in options.cases]
    with servers.start(servers.needed_by(cases)) as running:
        outcomes = node.run(options.thallo, options.plugin, cases, options.plugin.with_suffix(".node"), running)
    for outcome in outcomes:
        if outcome.failure:
            print(f"{outcome.case.label}: {outcome.failure.stage.value}: {outcome.failure.error}", file=sys.stderr)
        elif not outcome.kept_instance:
            print(f"{outcome.case.label}: the node did not keep its instance", file=sys.stderr)
    return 0 if all(outcome.failure is None and outcome.kept_instance for outcome in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
