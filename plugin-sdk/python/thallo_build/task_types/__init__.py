"""Writes NAME_tasks.py, with one typed constant for each task of a plugin.

The plugin's source is read and never run, since its top-level code is meant for the sandbox. The file repeats the types
that it needs, as they are on the wire, so a caller can import it without the plugin's code or libraries. Whatever the
source does not make certain is `Any`.
"""

import re
from pathlib import Path

from ..tools import say, write_whole
from .module_text import FIRST_WORDS, module_text
from .source import Source
from .tasks import find_tasks, plugin_modules


def is_imported(project: Path, plugin_name: str) -> bool:
    """Whether the plugin imports its own file, as it does to call its tasks with their types."""
    statement = re.compile(rf"^\s*(from|import)\b.*\b{_module_name(plugin_name)}\b", re.MULTILINE)
    try:
        return any(statement.search(module.text) for module in plugin_modules(Source(project)))
    except Exception:  # noqa: BLE001 - The build, or else `write`, says what is wrong with the source.
        return False


def write(project: Path, plugin_name: str) -> Path:
    """Gives the file's path. It touches the file only if its text has changed, and it warns where it cannot."""
    path = project / f"{_module_name(plugin_name)}.py"
    try:
        old = path.read_bytes() if path.exists() else None
        if path.with_suffix("").is_dir() or (old and not old.startswith(FIRST_WORDS.encode())):
            say(f"warning: the tasks' types are not written, since the project has a module {path.stem} of its own")
            return path
        source = Source(project)
        new = module_text(plugin_name, find_tasks(source), source).encode()
        for name in source.unparsed:
            say(f"warning: this Python cannot parse {name}, so what it defines is `Any` in {path.name}")
        if new != old:
            write_whole(path, new)
    except Exception as error:  # noqa: BLE001 - The plugin works without its types.
        say(f"warning: {path.name} is not written: {type(error).__name__}: {error}")
    return path


def _module_name(plugin_name: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", plugin_name) + "_tasks"
