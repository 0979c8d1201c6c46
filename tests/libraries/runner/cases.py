"""Reads the cases: one small handler to a file, under a header that says what it needs and must do."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent
ROOT = FOLDER.parent.parent
PATTERNS = {"python": "python/*.py", "js": "js/*.js", "rust": "rust/src/*.rs"}
HEADER_LINE = re.compile(r"(?:#|//!?) (package|work|plugin|result|server|fails): (.+)")


@dataclass(frozen=True)
class ServerCheck:
    """After each job, `server` must give `answer` to `question`. In both, `{id}` stands for the job's id."""

    server: str
    question: str
    answer: str


@dataclass(frozen=True)
class KnownFailure:
    # Text that the error must hold, so that a failure with another cause is noticed.
    sign: str
    # For the table.
    cause: str


@dataclass(frozen=True)
class Case:
    language: str
    path: Path
    # As the language's installer takes them. A case for the standard library names its modules, with no version.
    packages: tuple[str, ...]
    work: str
    # Cases that name the same plugin are built together.
    plugin: str
    # JSON, in which `{id}` stands for the job's id.
    result: str
    checks: tuple[ServerCheck, ...]
    fails: KnownFailure | None

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def label(self) -> str:
        return f"{self.language}/{self.name}"

    @property
    def pins(self) -> dict[str, str]:
        """The version of each package that has to be installed."""
        matches = (re.fullmatch(r"(.+?)(?:==|@)(\d.*)", package) for package in self.packages)
        return {match[1]: match[2] for match in matches if match}


def parse_check(line: str) -> ServerCheck:
    match = re.fullmatch(r"(\w+) (.+?) -> (.+)", line)
    if not match:
        raise ValueError(f"{line!r} is not `SERVER QUESTION -> ANSWER`")
    return ServerCheck(match[1], match[2], match[3])


def parse_failure(line: str) -> KnownFailure:
    sign, arrow, cause = line.partition(" -> ")
    if not arrow:
        raise ValueError(f"{line!r} is not `TEXT OF THE ERROR -> CAUSE`")
    return KnownFailure(sign, cause)


def read(language: str, path: Path) -> Case | None:
    """Gives None for a file with no header, such as Rust's lib.rs."""
    fields: dict[str, list[str]] = {}
    for line in path.read_text().splitlines():
        if match := HEADER_LINE.fullmatch(line):
            fields.setdefault(match[1], []).append(match[2])
    if not fields:
        return None
    try:
        result = " ".join(fields["result"])
        json.loads(result)
        return Case(
            language=language,
            path=path,
            packages=tuple(" ".join(fields["package"]).split()),
            work=fields["work"][0],
            plugin="all" if language == "rust" else fields.get("plugin", [path.stem])[0],
            result=result,
            checks=tuple(map(parse_check, fields.get("server", []))),
            fails=parse_failure(" ".join(fields["fails"])) if "fails" in fields else None,
        )
    except KeyError as error:
        raise SystemExit(f"{path}: the header has no line {error}") from None
    except ValueError as error:
        raise SystemExit(f"{path}: the header is wrong: {error}") from None


def find(filters: list[str]) -> list[Case]:
    """The cases whose `LANGUAGE/NAME` or `LANGUAGE:PLUGIN` holds any of the filters, or all if there is none."""
    files = [(language, path) for language, pattern in PATTERNS.items() for path in sorted(FOLDER.glob(pattern))]
    cases = [case for language, path in files if (case := read(language, path))]
    return [
        case
        for case in cases
        if not filters or any(text in f"{case.label} {case.language}:{case.plugin}" for text in filters)
    ]
