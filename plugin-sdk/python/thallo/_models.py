"""pydantic's models, as payloads, signals and results. It never imports pydantic: a plugin with a model has."""

import inspect
import sys
import typing
from collections.abc import Callable, Mapping
from typing import Any

from . import _json
from ._errors import Invalid
from ._host import from_json

_MAX_FAULTS = 10

# Takes the bytes, and what to call them in an error.
Decoder = Callable[[bytes, str], Any]


def parameters(handler: Callable[..., object]) -> list[inspect.Parameter]:
    """The handler's parameters. An annotation may name what is not defined yet, or only for a type checker."""
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        options["annotation_format"] = Format.FORWARDREF
    return list(inspect.signature(handler, **options).parameters.values())


def may_exist() -> bool:
    """Whether the program can have any model."""
    return "pydantic.main" in sys.modules


def last_annotation(handler: Callable[..., object], fallback_names: Mapping[str, object]) -> Any:
    """The annotation of the handler's last parameter, evaluated. It is `None` if it names what is not defined."""

    def holder() -> None:
        pass

    holder.__annotations__ = {"payload": parameters(handler)[-1].annotation}
    try:
        names = {**fallback_names, **getattr(inspect.unwrap(handler), "__globals__", {})}
        # Without local names of its own, `typing` would reuse what a quoted name meant in another module.
        return typing.get_type_hints(holder, names, {}, include_extras=True)["payload"]
    except (AttributeError, NameError, TypeError, SyntaxError):
        return None


def payload_decoder(annotation: Any) -> Decoder:
    """Gives what decodes the payload. It validates if the annotation is a model, or holds one as `list[Order]` does."""
    return _decoder(annotation, "{what} does not decode as {title}: {faults}")


def saved_value_decoder(annotation: Any) -> Decoder:
    """The same for a signal or a child's result. A node knows its error by the words up to the colon."""
    if annotation is not None and not _holds_model(annotation):
        raise Invalid(f"`model` must be a pydantic model, or hold one as `list[Order]` does, and not {annotation!r}")
    return _decoder(annotation, "{what} does not decode: it is not a valid {title}: {faults}")


def describe_error(error: Exception) -> str:
    """Why a value did not decode. pydantic's own text quotes the values, which may be private."""
    if isinstance(error, getattr(sys.modules.get("pydantic_core"), "ValidationError", ())):
        return _describe_faults(error)
    return f"{type(error).__name__}: {error}"


def _decoder(annotation: Any, wording: str) -> Decoder:
    if not _holds_model(annotation):
        return from_json
    pydantic: Any = sys.modules["pydantic"]
    is_model = _json.is_model(annotation)
    validate = annotation.model_validate_json if is_model else pydantic.TypeAdapter(annotation).validate_json
    # A table of SQLModel checks its fields only in its own `model_validate`.
    is_table = is_model and annotation.model_config.get("table")

    def decode(data: bytes, what: str) -> Any:
        try:
            return annotation.model_validate(from_json(data, what)) if is_table else validate(data or b"null")
        except pydantic.ValidationError as error:
            raise Invalid(wording.format(what=what, title=error.title, faults=describe_error(error))) from None

    return decode


def _holds_model(annotation: object) -> bool:
    return _json.is_model(annotation) or any(map(_holds_model, typing.get_args(annotation)))


def _describe_faults(error: Any) -> str:
    return "; ".join(map(_describe, error.errors()[:_MAX_FAULTS]))


def _describe(fault: Any) -> str:
    return ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
