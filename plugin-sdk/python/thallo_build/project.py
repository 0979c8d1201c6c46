"""Chooses the files of a project that go into its plugin."""

import re
import tomllib
from pathlib import Path

from . import mentions, unsafe
from .packages import is_wasm, requirement_name
from .tools import BuildError, walk

# Libraries look in these without being told to.
_USUAL_FOLDERS = {"templates", "locale", "locales", "translations"}


class Project:
    def __init__(self, folder: Path) -> None:
        if not (folder / "plugin.py").is_file() and not (folder / "plugin" / "__init__.py").is_file():
            raise BuildError(f"{folder} has no plugin.py")
        self._folder = folder
        manifest = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8-sig"))
        self.dependencies = [requirement_name(str(it)) for it in manifest.get("project", {}).get("dependencies", [])]
        settings = _settings(manifest.get("tool", {}).get("thallo", {}))
        included = self._matching(settings.get("include", []), must_match=True)
        excluded = self._matching(settings.get("exclude", []), must_match=False)
        names = sorted((set(walk(folder)) | included) - excluded)

        # The top-level modules that the code imports from elsewhere, and those that only its strings name.
        self.imports: set[str] = set()
        self.named: set[str] = set()
        self._strings: set[str] = set()
        code = self._reach_code(names, {"plugin"} | {_top(name) for name in included if name.endswith(".py")})
        data = self._reach_data([name for name in names if name not in code and name not in included], code)
        # Data files that the code may want but that are not safe to pack unasked, each with the reason.
        self.left_out = unsafe.among(data, folder, "plugin.py")
        chosen = code | included - excluded | set(data) - set(self.left_out)
        self.files = {name: folder / name for name in sorted(chosen)}

    def _matching(self, patterns: list[str], must_match: bool) -> set[str]:
        names = set()
        for pattern in patterns:
            found = [] if pattern.strip("/") == "." else list(self._folder.glob(pattern))
            if must_match and not found:
                raise BuildError(f"pyproject.toml: {pattern!r} in tool.thallo.include matches no file or subfolder")
            for path in found:
                files = [path / name for name in walk(path)] if path.is_dir() else [path]
                names |= {file.relative_to(self._folder).as_posix() for file in files if file.is_file()}
        return {name for name in names if not name.startswith((".thallo/", ".venv/"))}

    def _reach_code(self, names: list[str], wanted: set[str]) -> set[str]:
        """A package is taken whole, since it may import its own modules by computed names."""
        by_top: dict[str, list[str]] = {}
        for name in names:
            if name.endswith(".py") or (name.endswith(".so") and is_wasm(self._folder / name)):
                by_top.setdefault(_top(name), []).append(name)
        reached: set[str] = set()
        while new := (wanted & by_top.keys()) - reached:
            reached |= new
            for name in [name for top in new for name in by_top[top]]:
                if name.endswith(".py") and ("/" not in name or not mentions.is_test(name)):
                    source = mentions.read(self._folder / name)
                    self.imports |= mentions.imports(source)
                    self._strings |= mentions.strings(source)
            self.named = mentions.modules_in(self._strings)
            wanted = self.imports | self.named
        # A folder with no __init__.py does not hide an installed package of its name.
        own = {top for top in reached if {f"{top}.py", f"{top}/__init__.py"} & set(by_top[top])}
        self.imports -= own
        self.named -= own
        return {name for top in reached for name in by_top[top]}

    def _reach_data(self, names: list[str], code: set[str]) -> list[str]:
        """The files within the code's packages, and the files and folders that its strings name."""
        packages = {_top(name) for name in code if "/" in name}
        paths = {path for text in self._strings | _USUAL_FOLDERS if (path := _path_in(text))}
        patterns = ["[^/]*".join(map(re.escape, path.split("*"))) for path in paths if "*" in path]
        wildcards = re.compile(f"(^|/)({'|'.join(patterns)})(/|$)")
        found = [
            name
            for name in names
            if not name.endswith(".py")
            and (("/" in name and _top(name) in packages) or _subpaths(name) & paths or wildcards.search(name))
            and not unsafe.is_junk(name)
        ]
        hidden = [text for text in self._strings if re.fullmatch(r"\.\w[\w.-]{,99}", text)]
        return found + sorted(name for name in hidden if (self._folder / name).is_file())


def _settings(table: object) -> dict[str, list[str]]:
    if not isinstance(table, dict):
        raise BuildError("pyproject.toml: tool.thallo must be a table")
    for key, patterns in table.items():
        if key not in ("include", "exclude"):
            raise BuildError(f"pyproject.toml: tool.thallo has no key `{key}`, only `include` and `exclude`")
        if not isinstance(patterns, list) or not all(isinstance(it, str) and it for it in patterns):
            raise BuildError(f'pyproject.toml: tool.thallo.{key} must be a list of patterns, such as ["data/*.csv"]')
        for pattern in patterns:
            if pattern.startswith("/") or ".." in pattern.split("/"):
                raise BuildError(f"pyproject.toml: {pattern!r} in tool.thallo.{key} is outside the project")
            if any("**" in part and part != "**" for part in pattern.split("/")):
                raise BuildError(f"pyproject.toml: in {pattern!r}, `**` must stand alone between slashes")
    return table


def _top(name: str) -> str:
    return name.partition("/")[0] if "/" in name else name.partition(".")[0]


def _subpaths(name: str) -> set[str]:
    """For a/b, these are a, a/b and b."""
    parts = name.split("/")
    return {"/".join(parts[start : end + 1]) for start in range(len(parts)) for end in range(start, len(parts))}


def _path_in(text: str) -> str | None:
    """The path that a string such as "rates.csv", "*.sql" or f"{here}/{name}.txt" names, with `*` for what varies."""
    path = re.sub(r"\{[^{}]*\}|%s|\*+", "*", text)
    path = re.sub(r"^(\*/|\.{0,2}/)+", "", path).rstrip("/")
    has_extension, varies = bool(re.search(r"\.\w+$", path)), "*" in path
    # "/data" is a granted folder, though `here + "/rates.csv"` is the project's file.
    if text.startswith("/") and (varies or not has_extension):
        return None
    # f"{count}s" would name half of the project.
    if varies and "/" not in path and not has_extension:
        return None
    return path if re.search(r"\w", path) and path.count("*") <= 3 else None
