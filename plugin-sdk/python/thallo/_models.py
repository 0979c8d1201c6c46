"""pydantic's models, as payloads. Nothing here imports pydantic: the plugin has, if it has a model."""

import inspect
import sys
import typing
from collections.abc import Callable, Mapping
from typing import Any

from . import _json
from ._errors import Invalid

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


def decoder(annotation: Any, from_json: Decoder) -> Decoder:
    """Gives what decodes the payload. It validates if the annotation is a model, or holds one as `list[Order]` does."""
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
            # pydantic's own text quotes the values, which may be private.
            faults = [_describe(fault) for fault in error.errors()[:_MAX_FAULTS]]
            raise Invalid(f"{what} does not decode as {error.title}: {'; '.join(faults)}") from None

    return decode


def _holds_model(annotation: object) -> bool:
    return _json.is_model(annotation) or any(map(_holds_model, typing.get_args(annotation)))


def _describe(fault: Any) -> str:
    return ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
