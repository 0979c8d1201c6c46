"""The node's stream errors, as the exceptions that libraries expect of a socket."""

import errno
from collections.abc import Callable
from importlib import import_module
from typing import Any

from .. import _report
from .._errors import Denied, Invalid, TooLarge
from .._host import generated

_types = generated("componentize_py_types")


class SocketDenied(PermissionError, Denied):
    """Libraries catch it as an `OSError`, and a handler as `Denied`."""


class SocketInvalid(OSError, Invalid):
    pass


class SocketTooLarge(OSError, TooLarge):
    pass


_ERRORS: dict[str, tuple[type[OSError], int]] = {
    "DENIED": (SocketDenied, errno.EACCES),
    "INVALID": (SocketInvalid, errno.EINVAL),
    "TOO_LARGE": (SocketTooLarge, errno.EMSGSIZE),
    "REFUSED": (ConnectionRefusedError, errno.ECONNREFUSED),
    "TIMED_OUT": (TimeoutError, errno.ETIMEDOUT),
    "RESET": (ConnectionResetError, errno.ECONNRESET),
    "CLOSED": (BrokenPipeError, errno.EPIPE),
}


def call(function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except _types.Err as error:
        kind, message = error.value.kind.name, error.value.message
    # Raised out here, so that the bindings' exception is not its context.
    raise _exception(kind, message)


def _exception(kind: str, message: str) -> Exception:
    if kind in ("CERTIFICATE", "TLS"):
        from .tls import certificate_error, tls_error

        return certificate_error(message) if kind == "CERTIFICATE" else tls_error(message)
    if kind == "UNKNOWN_HOST":
        native = import_module("_socket")
        return native.gaierror(native.EAI_NONAME, message)  # type: ignore[no-any-return]
    if kind in ("DENIED", "INVALID", "TOO_LARGE"):
        _report.note_refusal(message)
    exception, code = _ERRORS[kind]
    return exception(code, message)
