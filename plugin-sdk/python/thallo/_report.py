"""Logs and tracebacks, as the node wants them."""

import logging
import re
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from . import _project
from ._host import interface, printable

_log = interface("log")

# The node keeps 4 KiB of an error.
_MAX_SUMMARY = 1500
_MAX_OWN_FRAMES, _MAX_LIBRARY_FRAMES = 10, 2
_SDK = f"{Path(__file__).parent.parent}/"

refusals: list[str] = []
"""Why the node last refused this job a connection. Libraries often put words of their own in place of that."""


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


def note_refusal(message: str) -> None:
    refusals[:] = [message]


def with_refusal(error: str) -> str:
    """Puts the job's refusal on the first line, since lists show only that."""
    first, newline, rest = error.partition("\n")
    if not refusals or refusals[0] in first:
        return error
    return f"{first} (the node said: {refusals[0]}){newline}{rest}"


def explain(error: BaseException) -> str:
    """The error on the first line, since lists show only that, and then its traceback without the SDK's frames."""
    lines: list[str] = []
    for link in _chain(error):
        summary = "".join(traceback.format_exception_only(link))
        summary = re.sub(r"^thallo\.[\w.]*\.(Socket)?", "", summary)
        if len(summary) > _MAX_SUMMARY:
            summary = f"{summary[:_MAX_SUMMARY]}...\n"
        lines.append(f"Caused by {summary}" if lines else summary)
        lines += traceback.format_list(_frames(link))
    # componentize-py shows each folder of modules as a number.
    return re.sub(r'(?m)^  File "/(\d+|python)/', '  File "', "".join(lines)).rstrip()


def _chain(error: BaseException) -> Iterator[BaseException]:
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        yield link
        if isinstance(link, BaseExceptionGroup):
            link = link.exceptions[0]
        else:
            link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)


def _frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The project's frames, and the last of the libraries', which would otherwise crowd those out."""
    frames = [it for it in traceback.extract_tb(error.__traceback__) if not it.filename.startswith((_SDK, "<frozen"))]
    own = [index for index, it in enumerate(frames) if _project.holds(it.filename)]
    last = range(own[-1] + 1 if own else 0, len(frames))
    return [frames[index] for index in (*own[-_MAX_OWN_FRAMES:], *last[-_MAX_LIBRARY_FRAMES:])]
