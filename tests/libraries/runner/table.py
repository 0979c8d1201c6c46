"""Writes the outcomes as Markdown."""

import re
from pathlib import Path

from .outcome import Outcome

TITLES = {"python": "Python", "js": "JavaScript", "rust": "Rust"}
START, END = "<!-- make libraries: start -->", "<!-- make libraries: end -->"


def summary(error: str) -> str:
    """The build's own explanation, or else the exception, or else the last line."""
    for pattern in (r"\S+( [\d.]+)? cannot run.*", r"\w*(Error|Exception): .*", r".+$"):
        if match := re.search(pattern, error.strip()):
            return match[0]
    return "no error was given"


def result(outcome: Outcome) -> str:
    if outcome.failure is None:
        return "runs" if outcome.kept_instance else "runs, but the next job gets a new instance"
    if outcome.case.fails and outcome.is_known_failure:
        cause = outcome.case.fails.cause
    else:
        cause = f"`{summary(outcome.failure.error)[:160].replace('`', '')}`"
    return f"**no**, {outcome.failure.stage.value}: {cause}"


def row(outcome: Outcome, versions: dict[str, str]) -> str:
    names = ", ".join(versions or outcome.case.packages)
    cells = [names, ", ".join(versions.values()) or "built in", outcome.case.work, result(outcome)]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def render(outcomes: list[Outcome], versions: dict[str, dict[str, str]]) -> str:
    sections = []
    for language, title in TITLES.items():
        own = [outcome for outcome in outcomes if outcome.case.language == language]
        own.sort(key=lambda outcome: (outcome.failure is not None, outcome.case.packages[0].lstrip("@").lower()))
        if own:
            passed = sum(outcome.failure is None for outcome in own)
            head = [f"### {title}: {passed} of {len(own)} run", ""]
            head += ["| package | version | the work done | result |", "| --- | --- | --- | --- |"]
            sections.append("\n".join(head + [row(outcome, versions[outcome.case.label]) for outcome in own]))
    return "\n\n".join(sections) + "\n"


def split_page(page: Path) -> tuple[str, str]:
    """The page's text before and after its table."""
    before, _, rest = page.read_text().partition(START)
    _, end, after = rest.partition(END)
    if not end:
        raise SystemExit(f"{page} needs the lines {START} and {END}, between which the table goes.")
    return before, after


def write_into(page: Path, table: str) -> None:
    before, after = split_page(page)
    page.write_text(f"{before}{START}\n\n{table}\n{END}{after}")
