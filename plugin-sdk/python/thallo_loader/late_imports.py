"""Tries the imports that the project's functions would make, so that the build fails and not a job.

The libraries stay in the snapshot, so no instance spends time on them. The project's own modules are only read.
"""

import ast
import sys
import traceback
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from typing import TypedDict

from . import layout

_HANDLERS = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}
# An import under a condition that mentions one of these is meant for some other place.
_ELSEWHERE = ("TYPE_CHECKING", "__name__", "sys.platform", "version_info", "os.name", "platform.", "find_spec")
# Frames in these files are left out of tracebacks.
_MACHINERY = ("<", f"{layout.SDK}/", f"{layout.STANDARD_LIBRARY}/importlib/__init__.py")


class Problem(TypedDict):
    # False if a job may yet succeed with the import, as when Django must first be configured.
    is_fatal: bool
    traceback: str
    # The modules that were not found, and the file in which the error was raised.
    missing: list[str]
    raised_in: str


PROBLEMS: list[Problem] = []


def find(node: ast.AST, is_late: bool = False, is_optional: bool = False) -> Iterator[tuple[ast.stmt, bool, bool]]:
    """Each import below `node`, whether it is in a function, and whether the code is ready for it to fail."""
    match node:
        case ast.Import() | ast.ImportFrom():
            yield node, is_late, is_optional
        case ast.Call(
            func=ast.Name(id="import_module") | ast.Attribute(attr="import_module"),
            args=[ast.Constant(value=str(name))],
        ) if not name.startswith("."):
            yield ast.copy_location(ast.Import([ast.alias(name)]), node), is_late, is_optional
        case ast.If(test=test) if any(word in ast.unparse(test) for word in _ELSEWHERE):
            return
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
            is_late, is_optional = True, False
    guarded = _guarded_statements(node)
    for child in ast.iter_child_nodes(node):
        yield from find(child, is_late, is_optional or child in guarded)


def _guarded_statements(node: ast.AST) -> list[ast.AST]:
    """The children of `node` that are prepared for an ImportError, or that run only after one."""
    match node:
        case ast.Try():
            # A job that catches every Exception around its work would still fail at it.
            only_imports = all(isinstance(it, ast.Import | ast.ImportFrom) for it in node.body)
            caught = {name for it in node.handlers for name in (_names(it.type) if it.type else {"BaseException"})}
            if caught & {"ImportError", "ModuleNotFoundError"} or (only_imports and caught & _HANDLERS):
                return [*node.body, *node.handlers, *node.orelse]
        case ast.With() if any(_names(item) & _HANDLERS for item in node.items):
            return [*node.body]
    return []


def _names(node: ast.AST) -> set[str]:
    return {it.id for it in ast.walk(node) if isinstance(it, ast.Name)}


def check(first: str) -> None:
    """Goes through the project's modules that are loaded, or that imports lead to from the module `first`."""
    loaded = [name for name, it in list(sys.modules.items()) if _is_in_project(_spec_of(it))]
    left, seen = [*loaded, first], set()
    while left:
        name = left.pop()
        if name not in seen and (spec := _project_spec(name)):
            seen.add(name)
            left.append(name.rpartition(".")[0])
            if spec.origin and spec.origin.endswith(".py"):
                left += _check_module(spec, spec.origin)


def _check_module(spec: ModuleSpec, file: str) -> list[str]:
    """Gives the modules of the project that this one may import."""
    try:
        with open(file, "rb") as opened:
            tree = ast.parse(opened.read(), file)
    except SyntaxError as error:
        PROBLEMS.append(describe(error))
        return []
    own: list[str] = []
    for statement, is_late, is_optional in find(tree):
        if not is_late and spec.name in sys.modules:
            continue
        for single in _split(statement):
            try:
                own += _try(single, spec)
            except Exception as error:  # noqa: BLE001 - a library's top-level code may raise anything.
                if not is_optional:
                    PROBLEMS.append(
                        describe(error, isinstance(error, ImportError | SyntaxError), (file, single.lineno))
                    )
    return own


def _split(statement: ast.stmt) -> list[ast.stmt]:
    if isinstance(statement, ast.Import):
        return [ast.copy_location(ast.Import([alias]), statement) for alias in statement.names]
    return [statement]


def _try(statement: ast.stmt, within: ModuleSpec) -> list[str]:
    """Runs an import of a library. For one of the project's own modules, gives the modules that it may mean."""
    if isinstance(statement, ast.ImportFrom):
        module = resolve_name("." * statement.level + (statement.module or ""), within.parent)
        members = [f"{module}.{alias.name}" for alias in statement.names]
    else:
        assert isinstance(statement, ast.Import)
        module, members = statement.names[0].name, []
    if not _project_spec(module.partition(".")[0]):
        code = compile(ast.fix_missing_locations(ast.Module([statement], [])), "<import>", "exec")
        exec(code, {"__name__": within.name})  # noqa: S102 - it is one import statement.
        return []
    if module not in sys.modules and not _project_spec(module):
        raise ModuleNotFoundError(f"No module named {module!r}", name=module)
    return [module, *members]


def _project_spec(name: str) -> ModuleSpec | None:
    """Finds a module of the project without importing its package."""
    if name in sys.modules:
        spec = _spec_of(sys.modules[name])
    else:
        parent, _, last = name.rpartition(".")
        outer = _project_spec(parent) if parent else None
        if not last or (parent and outer is None):
            return None
        # Under its full name, a folder with no __init__.py would need its parent to be loaded.
        spec = PathFinder.find_spec(last, list(outer.submodule_search_locations or []) if outer else None)
        if spec is not None:
            spec.name = name
    return spec if _is_in_project(spec) else None


def _spec_of(module: object) -> ModuleSpec | None:
    """Does not wake a module that loads itself at first use."""
    try:
        spec = object.__getattribute__(module, "__spec__")
    except AttributeError:
        return None
    return spec if isinstance(spec, ModuleSpec) else None


def _is_in_project(spec: ModuleSpec | None) -> bool:
    if spec is None:
        return False
    places = [spec.origin] if spec.origin else list(spec.submodule_search_locations or [])
    return bool(places) and all(place.startswith(f"{layout.PROJECT}/") for place in places)


def describe(error: BaseException, is_fatal: bool = True, at: tuple[str, int] | None = None) -> Problem:
    """`at` is the file and line of the import that was tried."""
    frames = [it for it in traceback.extract_tb(error.__traceback__) if not it.filename.startswith(_MACHINERY)]
    frames = [] if isinstance(error, SyntaxError) and at is None else frames
    frames = [traceback.FrameSummary(*at, "an import that the build tried"), *frames] if at else frames
    lines = [*traceback.format_list(frames), *traceback.format_exception_only(error)]
    missing: list[str] = []
    causes: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in causes:
        if causes:
            lines += ["Caused by ", *traceback.format_exception_only(link)]
        causes.append(link)
        if isinstance(link, ModuleNotFoundError) and link.name:
            missing.append(link.name)
        elif isinstance(link, ImportError) and (member := getattr(link, "name_from", None)):
            missing.append(f"{link.name}.{member}")
        link = link.__cause__ or link.__context__
    raised_in = frames[-1].filename if frames else ""
    return {"is_fatal": is_fatal, "traceback": "".join(lines), "missing": missing, "raised_in": raised_in}
