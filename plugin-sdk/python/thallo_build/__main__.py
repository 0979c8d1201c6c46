"""Builds a project into one file."""

import argparse
import json
import sys
from pathlib import Path

from thallo_loader.late_imports import Problem

from . import advice, archive, sdk, stack, task_types
from .bytecode import Bytecode
from .componentize import Componentizer
from .explain import explain
from .libraries import Libraries
from .project import Project
from .snapshot import Snapshot
from .stage import Stage
from .tools import BuildError, digest, locked, say

# How many names of a kind the build lists.
_LISTED = 12
# What componentize-py's engine says when it is asked to copy out too large a memory.
_SNAPSHOT_TOO_LARGE = "fuel allocated for hostcalls"


def build(folder: Path, componentizer: Componentizer, output: Path) -> None:
    """Keeps what a later build can use beside `output`."""
    scratch = output.parent
    project = Project(folder)
    libraries = Libraries(project, scratch)
    _tell_contents(project, libraries)
    bytecode = Bytecode(componentizer)
    stage = Stage(scratch / "stage", sdk.guest_files(), project.files, libraries, bytecode)

    inputs = f"{sdk.fingerprint()} {digest(componentizer.wit)} {bytecode.folder.name} {libraries.fingerprint}"
    snapshot = Snapshot(scratch / "snapshot", inputs, project.files)
    edited = snapshot.edits() if stage.has_libraries() else None
    if edited is None:
        _make_snapshot(componentizer, snapshot, stage, bytecode, libraries)
    else:
        say("keeping the last snapshot, since no top-level code has changed")
    stage.pack(edited or [], scratch / "files.zip")
    archive.attach(snapshot.component, scratch / "files.zip", output)
    (scratch / "files.zip").unlink()
    libraries.note_success()


def _make_snapshot(
    componentizer: Componentizer, snapshot: Snapshot, stage: Stage, bytecode: Bytecode, libraries: Libraries
) -> None:
    snapshot.discard()
    while True:
        stage.lay_out()
        error = componentizer.snapshot("thallo_loader.main", stage.folders, snapshot.component)
        bytecode.keep(stage.uncompiled)
        if not bytecode.has_trapped(stage.uncompiled):
            break
    report = json.loads(stage.report.read_bytes()) if stage.report.exists() else {"problems": []}
    problems: list[Problem] = report["problems"]
    for problem in problems:
        if not problem["is_fatal"]:
            say(f"warning: an import failed during the build, so a job will try it:\n{explain(problem, libraries)}")
    if fatal := [explain(problem, libraries) for problem in problems if problem["is_fatal"]]:
        raise BuildError("\n\n".join(["the plugin's code does not import:", *fatal]))
    if error is not None and _SNAPSHOT_TOO_LARGE in error:
        raise BuildError(
            "the plugin's imports and top-level code use more than 128 MiB of memory, which is the most that "
            "componentize-py can save. Split the tasks between plugins, or load large data inside a handler."
        )
    if error is not None:
        raise BuildError(f"componentize-py failed:\n{error}")
    stack.guard(snapshot.component)
    stage.pack_libraries(set(report["always_loaded"]))
    snapshot.record(report["ran"], stage.unread())


def _tell_contents(project: Project, libraries: Libraries) -> None:
    _tell("packages", [package.name for package in libraries.packed])
    _tell("data files", [name for name in project.files if not name.endswith(".py")])
    for name in libraries.left_out:
        say(f"{name} is left out, since a plugin cannot run its native code. {advice.PACKAGES[name]}.")
        modules = libraries.installed.by_name[name].modules
        if users := [package.name for package in libraries.packed if package.imports & modules]:
            say(f"warning: the parts of {', '.join(users)} that need {name} will fail if a job calls them")
    if "subprocess" in project.imports:
        say("warning: the project imports subprocess, but a job that starts a program will fail")
    _tell("packed without their native code", [it.name for it in libraries.packed if it.extensions and not it.is_rust])
    _tell("packed without their Rust extensions, which did not build", list(libraries.unbuilt))
    left_out = [f"{name} ({reason})" for name, reason in project.left_out.items()]
    _tell("left out, unless tool.thallo.include in pyproject.toml names them", left_out)


def _tell(what: str, names: list[str]) -> None:
    if names:
        more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
        say(f"{what}: {', '.join(names[:_LISTED])}{more}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="thallo_build", description=__doc__)
    parser.add_argument("--name", required=True, help="the plugin's name")
    parser.add_argument("--project", type=Path, required=True)
    parser.add_argument("--wit", type=Path, required=True, help="the folder that holds plugin.wit")
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_args()
    try:
        with locked(arguments.output.with_name("lock")):
            # Otherwise the file waits for the build, so that a failed one leaves it as it was.
            if task_types.is_imported(arguments.project, arguments.name):
                task_types.write(arguments.project, arguments.name)
            build(arguments.project, Componentizer(arguments.wit), arguments.output)
            task_types.write(arguments.project, arguments.name)
    except (BuildError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("the build was interrupted")


if __name__ == "__main__":
    main()
