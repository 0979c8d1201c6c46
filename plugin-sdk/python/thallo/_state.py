"""The plugin's keys and values."""

from typing import Any

from ._host import from_json, interface, text, to_json
from ._steps import call_effect

_state = interface("state")


class State:
    """The plugin's keys, with JSON values. Writes commit with the job's success."""

    def get(self, key: str, default: object = None) -> Any:
        """Reads a key. A job sees its own writes. Refused inside a step."""
        saved = call_effect(_state.get, text(key, "a key"))
        return default if saved is None else from_json(saved, f"the state at {key!r}")

    def set(self, key: str, value: object) -> None:
        """Writes a key. Refused inside a step."""
        call_effect(_state.set, text(key, "a key"), to_json(value, f"the state for {key!r}"))

    def delete(self, key: str) -> None:
        """Removes a key, if it is there. Refused inside a step."""
        call_effect(_state.delete, text(key, "a key"))
