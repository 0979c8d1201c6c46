"""The exports of the world `thallo:plugin`. componentize-py imports this once, and saves the memory that results."""

from thallo import _stdlib

# `logging` imports `threading`, which must find the plugin's own threads.
_stdlib.install()

import logging
import sys
from typing import Any

import thallo_loader
from thallo import Fatal, Invalid, Retry, Snooze, TooLarge, _top_level
from thallo._host import generated, millis, printable
from thallo._job_end import end_job, retire
from thallo._random import reseed_generators, tracking_generators
from thallo._report import JobLog, explain, refusals, with_refusal
from thallo._stdlib.os import become_new_process
from thallo._tasks import TASKS

_world, _types = generated("wit_world"), generated("componentize_py_types")
_log = JobLog()
logging.basicConfig(handlers=[_log], level=logging.INFO, format="%(message)s")

with tracking_generators():
    _names = _top_level.run_in_build(thallo_loader.import_plugin, thallo_loader.import_libraries, thallo_loader.warn)
if not _names:
    raise TypeError("plugin.py has no tasks: put `@task` on a function")


class WitWorld:
    def tasks(self) -> list[str]:
        return _names

    def run(self, task: str, payload: bytes) -> bytes:
        try:
            if _top_level.is_building:
                _start_instance()
            if task not in TASKS:
                raise Retry(f"the top-level code did not define the task {task} when it ran in the node")
            return TASKS[task](payload)
        except BaseException as error:  # noqa: BLE001 - `sys.exit()` too must fail the job, and not the instance.
            raise _types.Err(_failure(error)) from None
        finally:
            end_job()
            refusals.clear()
            # Otherwise an unfinished line would turn up in the log of this instance's next job.
            sys.stdout.flush()
            sys.stderr.flush()


def _start_instance() -> None:
    _top_level.is_building, _log.has_node = False, True
    try:
        thallo_loader.start_instance()
        reseed_generators()
        become_new_process()
        _top_level.run_in_node()
    except BaseException:
        retire()
        raise


def _failure(error: BaseException) -> Any:
    match error:
        case BaseExceptionGroup() if (
            deciding := error.subgroup((Snooze, Fatal, Invalid, TooLarge, Retry))
        ) is not None:
            # A task group wraps what its tasks raise.
            return _failure(deciding.exceptions[0])
        case Snooze():
            return _world.Failure_Snooze(millis(error.delay))
        case Fatal():
            return _world.Failure_Fatal(_text(str(error)))
        case Invalid() | TooLarge():
            return _world.Failure_Fatal(_text(explain(error)))
        case Retry():
            after = None if error.after is None else millis(error.after)
            return _world.Failure_Retry(_world.Retry(_text(str(error)), after))
        case MemoryError():
            # An instance never gives memory back, and what filled it may still be there.
            retire()
    return _world.Failure_Retry(_world.Retry(_text(explain(error)), None))


def _text(error: str) -> str:
    return printable(with_refusal(error))
