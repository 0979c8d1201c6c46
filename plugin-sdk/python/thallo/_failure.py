"""From what a handler raised to what the node should do with its job."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from ._errors import Fatal, Invalid, Retry, Snooze, Throttle, TooLarge
from ._handler import deciding_error
from ._host import generated, interface, millis, printable
from ._job_end import retire
from ._report import explain, with_refusal

_world, _batch, _tenant = generated("wit_world"), interface("batch"), interface("tenant")

# A node knows these errors by their first words, and counts them toward the rollback of a new version.
_SAVED_VALUE_DOES_NOT_DECODE = re.compile(r"the (result of the (step|call)|value of the signal) .+ does not decode: ")


@dataclass(frozen=True)
class Failure:
    """How an attempt ends without a result."""

    kind: Literal["retry", "fatal", "snooze", "throttle"]
    message: str | None = None
    delay_ms: int | None = None

    def for_run(self) -> Any:
        """The `failure` of the WIT, which the export `run` must give next: a throttle is announced to the node here."""
        if self.kind == "retry":
            return _world.Failure_Retry(_world.Retry(self.message, self.delay_ms))
        if self.kind == "fatal":
            return _world.Failure_Fatal(self.message)
        if self.kind == "throttle":
            _tenant.throttle()
        return _world.Failure_Snooze(self.delay_ms)

    def for_item(self) -> Any:
        """The `outcome` of the WIT, for one job of a batch."""
        if self.kind == "retry":
            return _batch.Outcome_Retry(_batch.Failed(self.message, self.delay_ms))
        if self.kind == "fatal":
            return _batch.Outcome_Fatal(self.message)
        if self.kind == "throttle":
            return _batch.Outcome_Throttle(self.delay_ms)
        return _batch.Outcome_Snooze(self.delay_ms)


def failure(error: BaseException) -> Failure:
    match error := deciding_error(error):
        case Throttle():
            return Failure("throttle", delay_ms=millis(error.delay))
        case Snooze():
            return Failure("snooze", delay_ms=millis(error.delay))
        case Fatal():
            return Failure("fatal", _text(str(error)))
        case Invalid() if _SAVED_VALUE_DOES_NOT_DECODE.match(str(error)):
            return Failure("fatal", _text(explain(error).removeprefix("Invalid: ")))
        case Invalid() | TooLarge():
            return Failure("fatal", _text(explain(error)))
        case Retry():
            return Failure("retry", _text(str(error)), None if error.after is None else millis(error.after))
        case MemoryError():
            # An instance never gives memory back, and what filled it may still be there.
            retire()
    return Failure("retry", _text(explain(error)))


def _text(error: str) -> str:
    return printable(with_refusal(error))
