"""The exports of the world `thallo:plugin`. componentize-py imports this once, and saves the memory that results."""

from thallo import _stdlib

# `logging` imports `threading`, which must find the plugin's own threads.
_stdlib.install()

import logging
import sys

import thallo_loader
from thallo import Retry, _top_level
from thallo._failure import failure
from thallo._host import generated, interface
from thallo._job_end import end_job, retire
from thallo._random import reseed_generators, tracking_generators
from thallo._report import JobLog, refusals
from thallo._stdlib.os import become_new_process
from thallo._tasks import TASKS

_types, _batch = generated("componentize_py_types"), interface("batch")
_log = JobLog()
logging.basicConfig(handlers=[_log], level=logging.INFO, format="%(message)s")

with tracking_generators():
    _takes_batches = _top_level.run_in_build(
        thallo_loader.import_plugin, thallo_loader.import_libraries, thallo_loader.warn
    )
if not _takes_batches:
    raise TypeError("plugin.py has no tasks: put `@task` on a function")


class WitWorld:
    def tasks(self) -> list[str]:
        for name, takes_batches in _takes_batches.items():
            if takes_batches:
                _batch.declare(name)
        return list(_takes_batches)

    def run(self, task: str, payload: bytes) -> bytes:
        try:
            if _top_level.is_building:
                _start_instance()
            if task not in TASKS:
                raise Retry(f"the top-level code did not define the task {task} when it ran in the node")
            if TASKS[task].takes_batches != _takes_batches.get(task):
                raise Retry(
                    f"the task {task} must have the same one of `@task` and `@batch` in the build and in the node"
                )
            return TASKS[task].serve(payload)
        except BaseException as error:  # noqa: BLE001 - `sys.exit()` too must fail the job, and not the instance.
            raise _types.Err(failure(error).for_run()) from None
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
