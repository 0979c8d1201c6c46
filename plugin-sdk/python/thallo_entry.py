"""The exports of the world `thallo:plugin`. componentize-py imports this once, and saves the memory that results."""

import logging
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from thallo import Fatal, Invalid, Retry, Snooze, TooLarge
from thallo._host import generated, millis, printable
from thallo._random import reseed_generators, tracking_generators
from thallo._report import JobLog, explain, keep_sources
from thallo._tasks import TASKS

# A built plugin can import nothing more, and the standard library loads these only on first use.
for _name in ("_strptime", "ast", "unicodedata"):
    import_module(_name)
for _name in ("ascii", "cp1252", "idna", "latin_1", "unicode_escape", "utf_8_sig", "utf_16", "utf_16_be", "utf_16_le"):
    import_module(f"encodings.{_name}")

_world, _types = generated("wit_world"), generated("componentize_py_types")
_log = JobLog()
logging.basicConfig(handlers=[_log], level=logging.INFO, format="%(message)s")

with tracking_generators():
    _plugin = import_module("plugin")
keep_sources(Path(str(_plugin.__file__)).parent)
if not TASKS:
    raise TypeError("plugin.py has no tasks: put `@task` on a function")


class WitWorld:
    def tasks(self) -> list[str]:
        return list(TASKS)

    def run(self, task: str, payload: bytes) -> bytes:
        _log.has_node = True
        try:
            reseed_generators()
            return TASKS[task](payload)
        except BaseException as error:  # noqa: BLE001 - `sys.exit()` too must fail the job, and not the instance.
            raise _types.Err(_failure(error)) from None
        finally:
            # Otherwise an unfinished line would turn up in the log of this instance's next job.
            sys.stdout.flush()
            sys.stderr.flush()


def _failure(error: BaseException) -> Any:
    match error:
        case Snooze():
            return _world.Failure_Snooze(millis(error.delay))
        case Fatal():
            return _world.Failure_Fatal(printable(str(error)))
        case Invalid() | TooLarge():
            return _world.Failure_Fatal(printable(explain(error)))
        case Retry():
            after = None if error.after is None else millis(error.after)
            return _world.Failure_Retry(_world.Retry(printable(str(error)), after))
        case _:
            return _world.Failure_Retry(_world.Retry(printable(explain(error)), None))
