"""Runs the project's top-level code, and runs it again in a node if the build could not do it justice.

The build has no network, no `/tmp`, no granted folder and none of the plugin's `env`, so no secret can end up in
the file. It notes what the code asks for. An instance that can give it more runs the code again, before its first job.
"""

import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from . import _project
from ._tasks import TASKS
from ._threads import scheduler

is_building = True

_EVERY_VARIABLE = "="
# Paths that are the same in a node as in the build: the plugin's own files, and system folders that neither has.
_SAME_IN_A_NODE = (*_project.PACKED_FOLDERS, "/etc", "/usr", "/proc", "/sys")
# Who looked for each variable: a package as it was imported, or `None` for the project's own top-level code.
_readers: dict[str, set[str | None]] = {}
# Packages that imported a module of the project, as Django does its settings. They would keep the old copy.
_holders: set[str | None] = set()
_written: dict[str, str] = {}
_must_run_again = False
_handlers_before: set[logging.Handler] = set()
_threads_of_the_build: list[scheduler.Thread] = []


def run_in_build(
    import_plugin: Callable[[], object], import_libraries: Callable[[], object], warn: Callable[[BaseException], object]
) -> dict[str, bool]:
    """Gives each task's name, and whether it takes batches."""
    global _must_run_again
    _handlers_before.update(logging.root.handlers)
    # As in a worker that is started in the project's folder, a relative path leads to the project's files.
    os.chdir(_project.FOLDER)
    try:
        with _watching():
            try:
                import_plugin()
                return _defined_tasks()
            except (Exception, SystemExit) as error:
                if not _is_a_missing_variable(error):
                    if not _may_succeed_in_a_node(error):
                        raise
                    warn(error)
            _must_run_again = True
            import_libraries()
    finally:
        scheduler.settle()
    from ._declared_tasks import declared_tasks

    return declared_tasks() | _defined_tasks()


def needs_node(thread: scheduler.Thread | None = None) -> None:
    """Notes that top-level code has asked for a connection or a node's file, or has started `thread`."""
    global _must_run_again
    if _importer() is None:
        _must_run_again = True
        _threads_of_the_build.extend(filter(None, [thread]))


def run_in_node() -> None:
    """Call this before an instance's first job."""
    if os.path.isdir("/"):
        # The plugin is granted a folder as its root, and relative paths are meant for that.
        os.chdir("/")
    granted = {*os.environ, _EVERY_VARIABLE} if os.environ else set()
    readers = {reader for name in granted for reader in _readers.get(name, ())}
    # componentize-py empties the environment at the end of the build.
    for name, value in _written.items():
        os.environ.setdefault(name, value)
    if readers or _must_run_again:
        packages = _packages()
        first = min((packages.index(name) for name in readers | _holders if name in packages), default=len(packages))
        try:
            _run_again(packages[first:])
        except Exception as error:
            # Some libraries refuse to be set up twice, as Django's settings do. New copies of them have no objection.
            if first == 0 or not _was_raised_in_a_package(error):
                raise
            _run_again(packages)
    scheduler.settle()


def _defined_tasks() -> dict[str, bool]:
    return {name: export.takes_batches for name, export in TASKS.items()}


def _run_again(packages: list[str]) -> None:
    """Imports the project anew, and these packages with it."""
    for name, file in _project.loaded_modules().items():
        if _project.holds(file) or name.partition(".")[0] in packages:
            del sys.modules[name]
    for thread in _threads_of_the_build:
        thread.is_done = True
    scheduler.parked[:] = [thread for thread in scheduler.parked if not thread.is_done]
    _remove_log_handlers(packages)
    TASKS.clear()
    import_module("plugin")


def _remove_log_handlers(packages: list[str]) -> None:
    """Takes back those that the code is about to add again. A package that stays keeps its own."""
    staying = set(_packages()) - set(packages)
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        if isinstance(logger, logging.Logger) and logger.name.partition(".")[0] not in staying:
            logger.handlers = [handler for handler in logger.handlers if handler in _handlers_before]


def _packages() -> list[str]:
    """The loaded packages, each after those that it imports. One with native code cannot load twice, so is left out."""
    modules = _project.loaded_modules()
    native = {name.partition(".")[0] for name, file in modules.items() if file.endswith(".so")}
    return [
        name for name, file in modules.items() if "." not in name and name not in native and _project.is_packaged(file)
    ]


def _is_a_missing_variable(error: BaseException) -> bool:
    return isinstance(error, KeyError) and any(error.args == (name,) for name in _readers)


def _may_succeed_in_a_node(error: BaseException) -> bool:
    if isinstance(error, ImportError | NameError | SyntaxError):
        return False
    if isinstance(error, FileNotFoundError) and _may_exist_in_a_node(error.filename):
        return True
    return _must_run_again or any(_is_telling(name, readers) for name, readers in _readers.items())


def _may_exist_in_a_node(path: object) -> bool:
    if not isinstance(path, str | os.PathLike):
        return False
    top = os.path.abspath(os.fsdecode(path)).split("/")[1]
    return f"/{top}" not in _SAME_IN_A_NODE


def _is_telling(name: str, readers: set[str | None]) -> bool:
    """Whether a missing variable may explain a failure. Those of Python and pydantic are looked for all the time."""
    return None in readers and not name.startswith(("PYTHON", "PYDANTIC_"))


def _was_raised_in_a_package(error: BaseException) -> bool:
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    return last is not None and _project.is_packaged(last.tb_frame.f_code.co_filename)


def _importer() -> str | None:
    """The package or standard module whose top-level code is running, or `None` if it is the project's."""
    frame: Any = sys._getframe()
    while frame.f_back and (frame.f_code.co_name != "<module>" or "__name__" not in frame.f_globals):
        frame = frame.f_back
    return None if _project.holds(frame.f_code.co_filename) else str(frame.f_globals["__name__"]).partition(".")[0]


class _HolderFinder:
    """Finds nothing. It only looks at who imports the project's modules."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        own = _project.FOLDER + name.partition(".")[0]
        if os.path.exists(own) or os.path.exists(f"{own}.py"):
            for frame, _ in traceback.walk_stack(sys._getframe()):
                if _project.is_packaged(frame.f_code.co_filename):
                    _holders.add(frame.f_globals.get("__name__", "").partition(".")[0])


@contextmanager
def _watching() -> Iterator[None]:
    ordinary: Any = type(os.environ)

    def note(name: str) -> None:
        reader = _importer()
        # Many libraries copy the whole environment as they are imported, and make no use of it.
        if reader is None or (name != _EVERY_VARIABLE and reader not in sys.stdlib_module_names):
            _readers.setdefault(name, set()).add(reader)

    class Watched(ordinary):  # type: ignore[misc]
        def __getitem__(self, name: str) -> Any:
            note(name)
            return super().__getitem__(name)

        def __iter__(self) -> Any:
            note(_EVERY_VARIABLE)
            return super().__iter__()

    before, finder, ordinary_stat = dict(os.environ), _HolderFinder(), os.stat

    def stat(path: Any, **options: Any) -> os.stat_result:
        """`os.path.exists` and its like hide the error, so a file that only a node has must be noticed here."""
        if is_building and _may_exist_in_a_node(path):
            needs_node()
        return ordinary_stat(path, **options)

    os.stat = stat
    os.environ.__class__ = Watched
    sys.meta_path.insert(1, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        os.stat = ordinary_stat
        os.environ.__class__ = ordinary
        _written.update(os.environ.items() - before.items())
