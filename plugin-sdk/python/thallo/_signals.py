"""Values that others send to a job while it runs or waits."""

from typing import Any

from . import _models
from ._errors import Duration, Waiting
from ._host import interface, millis, text, to_json
from ._steps import call_effect

_signals = interface("signals")


def receive(name: str, timeout: Duration | None, model: object) -> Any:
    timeout_ms = None if timeout is None else millis(timeout)
    decode = _models.saved_value_decoder(model)
    reception = call_effect(_signals.receive, text(name, "a signal's name"), timeout_ms)
    if isinstance(reception, _signals.Reception_MustWait):
        raise Waiting
    if isinstance(reception, _signals.Reception_TimedOut):
        return None
    return decode(reception.value, f"the value of the signal {name!r}")


def send(id: str, name: str, value: object) -> None:
    encoded = to_json(value, f"the value for the signal {name!r}")
    call_effect(_signals.send, text(id, "a job's id"), text(name, "a signal's name"), encoded)
