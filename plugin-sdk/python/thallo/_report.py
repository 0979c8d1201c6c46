"""Logs and tracebacks, as the node wants them."""

import linecache
import logging
import re
import sys
import traceback
from pathlib import Path

from ._host import interface, printable

_log = interface("log")

# The node keeps 4 KiB of an error.
_MAX_FRAMES = 12
_SDK = str(Path(__file__).parent)


class JobLog(logging.Handler):
    """Routes `logging` to the job's log."""

    def __init__(self) -> None:
        super().__init__()
        # Top-level code runs while the plugin is built, when there is no node to call.
        self.has_node = False

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(self.format(record))
        if not self.has_node:
            print(message, file=sys.stderr)
            return
        floors = (logging.ERROR, logging.WARNING, logging.INFO, logging.DEBUG)
        _log.write(_log.Level(sum(record.levelno < floor for floor in floors)), message)


def keep_sources(folder: Path) -> None:
    """Holds on to the source of the modules in `folder`, for tracebacks. A built plugin has no files."""
    for module in list(sys.modules.values()):
        file = getattr(module, "__file__", None)
        if isinstance(file, str) and Path(file).is_relative_to(folder):
            # An entry with no time of change is never checked against its file.
            linecache.cache[file] = (0, None, linecache.getlines(file), file)


def explain(error: BaseException) -> str:
    """The error on the first line, since lists show only that, and then its traceback without the SDK's frames."""
    lines = []
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        summary = "".join(traceback.format_exception_only(link)).removeprefix("thallo._errors.")
        lines.append(f"Caused by {summary}" if seen else summary)
        seen.add(id(link))
        frames = [it for it in traceback.extract_tb(link.__traceback__) if not _is_ours(it.filename)]
        lines += traceback.format_list(frames[-_MAX_FRAMES:])
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    # componentize-py shows each folder of modules as a number.
    return re.sub(r'(?m)^  File "/\d+/', '  File "', "".join(lines)).rstrip()


def _is_ours(file: str) -> bool:
    return file.startswith(_SDK) or file.endswith("/thallo_entry.py")
