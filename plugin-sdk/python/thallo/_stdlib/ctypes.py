"""`ctypes`, for libraries that import it and call no C: it has the integer types, and loads nothing."""

import struct
from types import SimpleNamespace
from typing import Any, NoReturn

from .os import unsupported

# Each type's code in `struct`.
_INTEGERS = {"byte": "b", "short": "h", "int": "i", "long": "l", "longlong": "q"}
_INTEGERS |= {"int8": "b", "int16": "h", "int32": "i", "int64": "q"}
# Libraries look for these to learn which system and interpreter they are on.
_PROBED = ("__", "win", "Win", "WIN", "oledll", "pythonapi")


class _Integer:
    _type_: str

    def __init__(self, value: int = 0) -> None:
        size = sizeof(self)
        wrapped = (value % (1 << 8 * size)).to_bytes(size)
        self.value = int.from_bytes(wrapped, signed=self._type_.islower())


def sizeof(kind: Any) -> int:
    return struct.calcsize(kind._type_)


def __getattr__(name: str) -> NoReturn:
    """An `ImportError` lets a library fall back, as it would with no `ctypes` at all."""
    if name.startswith(_PROBED):
        raise AttributeError(f"module 'ctypes' has no attribute {name!r}")
    raise ModuleNotFoundError(f"a plugin has no ctypes.{name}, since it cannot call C libraries", name="_ctypes")


CDLL = unsupported("load the machine's libraries")
cdll = SimpleNamespace(LoadLibrary=CDLL)

_CODES = {f"c_{name}": code for name, code in _INTEGERS.items()}
_CODES |= {f"c_u{name}": code.upper() for name, code in _INTEGERS.items()} | {"c_size_t": "N", "c_void_p": "P"}
globals().update({name: type(name, (_Integer,), {"_type_": code}) for name, code in _CODES.items()})

__all__ = ["CDLL", "__getattr__", "cdll", "sizeof"]
__all__ += list(_CODES)
