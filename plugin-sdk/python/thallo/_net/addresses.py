"""Address families, with the numbers that Linux gives them. WASI has others, and some libraries compare with Linux's."""

import errno
import sys
from typing import Any

AF_UNIX, AF_INET, AF_INET6 = 1, 2, 10

_native: Any = sys.modules["_socket"]
# These are read before `_socket` is given the names of this module.
_WASI_FAMILIES = {AF_INET: _native.AF_INET, AF_INET6: _native.AF_INET6}
_parse, _format = _native.inet_pton, _native.inet_ntop


def _wasi_family(family: int) -> Any:
    if family not in _WASI_FAMILIES:
        raise OSError(errno.EAFNOSUPPORT, "Address family not supported by protocol")
    return _WASI_FAMILIES[family]


def inet_pton(family: int, address: str, /) -> bytes:
    return bytes(_parse(_wasi_family(family), address))


def inet_ntop(family: int, packed: bytes, /) -> str:
    return str(_format(_wasi_family(family), packed))
