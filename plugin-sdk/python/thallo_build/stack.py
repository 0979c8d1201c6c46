"""Lets CPython notice three kinds of deep recursion that would otherwise trap.

WebAssembly has two stacks: the engine's, and one in linear memory for C variables whose address is taken. CPython
can measure only the second. The functions below recurse without using any of it, so the engine's runs out first.
Each gets a wrapper that takes a few bytes, and CPython then raises `RecursionError`, or frees the rest in a loop.
"""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

from .archive import leb128
from .tools import BuildError

# With how many parameters each has. They free nested objects, compare them, and parse nested JSON.
_RECURSIVE = {b"_Py_Dealloc": 1, b"PyObject_RichCompare": 3, b"scan_once_unicode": 5}
# The stack in memory then runs out after 8,000 levels, well before the engine's.
_FRAME_BYTES = 128

_HEADER_BYTES = 8
_CORE_MODULE = 1
_CUSTOM, _IMPORTS, _FUNCTIONS, _CODE = 0, 2, 3, 10
_FUNCTION_NAMES = 1
_FUNCTION, _TABLE, _MEMORY, _GLOBAL = range(4)
_LOCAL_GET, _GLOBAL_GET, _GLOBAL_SET, _I32_CONST, _I32_ADD, _I32_SUB, _CALL, _END = b"\x20\x23\x24\x41\x6a\x6b\x10\x0b"

Sections = list[tuple[int, bytes]]


class _Reader(BytesIO):
    def number(self) -> int:
        byte = self.read(1)[0]
        return byte if byte < 0x80 else byte & 0x7F | self.number() << 7

    def sized(self) -> bytes:
        return self.read(self.number())

    def sections(self) -> Iterator[tuple[int, bytes]]:
        while kind := self.read(1):
            yield kind[0], self.sized()


def guard(component: Path) -> None:
    """Rewrites the interpreter's module inside `component`."""
    whole = component.read_bytes()
    sections = _split(whole)
    for position, (kind, module) in enumerate(sections):
        if kind == _CORE_MODULE and all(leb128(len(name)) + name in module for name in _RECURSIVE):
            sections[position] = kind, _join(module, _wrap(_split(module)))
            component.write_bytes(_join(whole, sections))
            return
    raise BuildError("this componentize-py has another Python than the SDK was made for")


def _wrap(sections: Sections) -> Sections:
    """Moves each function's body to a new function at the end, so that no index changes."""
    by_kind = dict(sections)
    imported, stack_pointer = _imports(_Reader(by_kind[_IMPORTS]))
    functions, code = _Reader(by_kind[_FUNCTIONS]), _Reader(by_kind[_CODE])
    types = [functions.number() for _ in range(functions.number())]
    bodies = [code.sized() for _ in range(code.number())]
    for index, name in _function_names(sections):
        if name in _RECURSIVE and index >= imported:
            types.append(types[index - imported])
            bodies.append(bodies[index - imported])
            bodies[index - imported] = _wrapper(imported + len(bodies) - 1, _RECURSIVE[name], stack_pointer)
    changed = {
        _FUNCTIONS: leb128(len(types)) + b"".join(map(leb128, types)),
        _CODE: leb128(len(bodies)) + b"".join(leb128(len(body)) + body for body in bodies),
    }
    return [(kind, changed.get(kind, content)) for kind, content in sections]


def _wrapper(inner: int, parameters: int, stack_pointer: int) -> bytes:
    def move_stack(operation: int) -> list[int]:
        pointer = leb128(stack_pointer)
        return [_GLOBAL_GET, *pointer, _I32_CONST, *leb128(_FRAME_BYTES), operation, _GLOBAL_SET, *pointer]

    arguments = [byte for index in range(parameters) for byte in (_LOCAL_GET, index)]
    # The 0 says that it has no variables of its own.
    return bytes([0, *move_stack(_I32_SUB), *arguments, _CALL, *leb128(inner), *move_stack(_I32_ADD), _END])


def _imports(reader: _Reader) -> tuple[int, int]:
    """How many functions are imported, and the index of the global that points to the stack."""
    functions, variables = 0, []
    for _ in range(reader.number()):
        _, name, kind = reader.sized(), reader.sized(), reader.number()
        if kind == _FUNCTION:
            functions += 1
        elif kind == _GLOBAL:
            variables.append(name)
        if kind in (_TABLE, _GLOBAL):
            reader.number()
        has_maximum = reader.number() & 1
        if kind in (_TABLE, _MEMORY):
            for _ in range(1 + has_maximum):
                reader.number()
    return functions, variables.index(b"__stack_pointer")


def _function_names(sections: Sections) -> Iterator[tuple[int, bytes]]:
    for kind, content in sections:
        if kind == _CUSTOM and (section := _Reader(content)).sized() == b"name":
            names = _Reader(dict(section.sections())[_FUNCTION_NAMES])
            yield from ((names.number(), names.sized()) for _ in range(names.number()))


def _split(binary: bytes) -> Sections:
    return list(_Reader(binary[_HEADER_BYTES:]).sections())


def _join(original: bytes, sections: Sections) -> bytes:
    parts = (bytes([kind]) + leb128(len(content)) + content for kind, content in sections)
    return original[:_HEADER_BYTES] + b"".join(parts)
