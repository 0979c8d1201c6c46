"""Results that later attempts reuse."""

from collections.abc import Callable
from typing import Any

from ._errors import Invalid
from ._host import call, from_json, interface, text, to_json

_steps = interface("steps")


class Steps:
    """The steps of one attempt."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        self._running: list[str] = []

    def run(self, name: str, work: Callable[[], object]) -> Any:
        if text(name, "a step's name") in self._used:
            raise Invalid(f"the step name {name!r} is used twice: give each step its own")
        self._used.add(name)
        what = f"the result of the step {name!r}"
        saved = call(_steps.load, name)
        if saved is None:
            self._running.append(name)
            try:
                saved = to_json(work(), what)
            finally:
                self._running.pop()
            call(_steps.save, name, saved)
        # The first attempt decodes too, so that every attempt sees the same value.
        return from_json(saved, what)

    def refuse_inside(self, effect: str) -> None:
        """Guards an effect that commits with the job's success."""
        if self._running:
            step = self._running[-1]
            raise Invalid(
                f"cannot {effect} inside the step {step!r}: a later attempt would skip it. Do that after the step"
            )
