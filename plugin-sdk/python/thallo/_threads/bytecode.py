"""Rewrites a function's code as a generator's, in which each call can be suspended.

Every `f(x)` becomes `(yield from twin(x)) if (twin := find_twin(f)) else f(x)`. This works on bytecode, and not on
source, because it is many times faster, and because generated functions have no source. The bytecode is that of
CPython 3.14, which is the interpreter in every plugin.
"""

import dis
import inspect
import opcode
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

_OP = opcode.opmap
_CACHES: dict[str, int] = vars(opcode)["_inline_cache_entries"]
_JUMPS = {opcode.opname[op] for op in opcode.hasjrel}
_BACKWARD_JUMPS = {"JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
_PROLOGUE = {"COPY_FREE_VARS", "MAKE_CELL"}
_STOP_ITERATION_ERROR = 3
_AFTER_YIELD_FROM = 2
# A jump has two bytes for its distance, and rewriting makes code up to twenty times as long.
MAX_CODE_BYTES = 6000


@dataclass(eq=False, slots=True)
class _Instruction:
    name: str
    argument: int = 0
    target: "_Instruction | None" = None
    line: int | None = None
    handler: "tuple[_Instruction, int] | None" = None
    """Where an exception goes, and the stack depth and `lasti` flag as the exception table packs them."""
    start: int = 0

    def prefixes(self) -> int:
        """How many `EXTENDED_ARG` come first. Each jump gets one, so that no size depends on a distance."""
        return 1 if self.target else max(self.argument.bit_length() - 1, 0) // 8

    def size(self) -> int:
        return self.prefixes() + 1 + _CACHES.get(self.name, 0)


def as_generator(code: CodeType, find_twin: Callable[[Any], object], fetch: Callable[[Any], object]) -> CodeType | None:
    """Gives `None` for code that calls nothing. In code that uses `iter`, each `for` first calls `fetch(iterator)`."""
    original = _decode(code)
    if "iter" in code.co_names:
        original = [new for each in original for new in _with_fetch(each, len(code.co_consts) + 2)]
    if not any(_operands(each) for each in original):
        return None
    # A generator turns an escaping `StopIteration` into an error, or its caller would take that for a return.
    escape = [_Instruction("CALL_INTRINSIC_1", _STOP_ITERATION_ERROR), _Instruction("RERAISE", 1)]
    count = next(index for index, each in enumerate(original) if each.name not in _PROLOGUE)
    rewritten = [*original[:count], _Instruction("RETURN_GENERATOR", line=code.co_firstlineno), _Instruction("POP_TOP")]
    for each in original[count:]:
        each.handler = each.handler or (escape[0], 1)
        rewritten.append(each)
        if _operands(each):
            rewritten += _expand_call(each, len(code.co_consts))
    rewritten += escape
    position = 0
    for each in rewritten:
        each.start = position
        position += each.size()
    return code.replace(
        co_code=b"".join(map(_encode, rewritten)),
        co_consts=(*code.co_consts, find_twin, None, fetch),
        co_flags=code.co_flags | inspect.CO_GENERATOR,
        co_stacksize=code.co_stacksize + 7,
        co_linetable=bytes(_line_table(rewritten, code.co_firstlineno)),
        co_exceptiontable=bytes(_exception_table(rewritten)),
    )


def _operands(instruction: _Instruction) -> int:
    """How deep in the stack a call's function lies, or 0 for what is not a call."""
    match instruction.name:
        case "CALL":
            return instruction.argument + 2
        case "CALL_KW":
            return instruction.argument + 3
        case "CALL_FUNCTION_EX":
            return 4
    return 0


def _with_fetch(loop: _Instruction, constant: int) -> list[_Instruction]:
    """Turns `loop` itself into the first new instruction, so that jumps to it stay right."""
    if loop.name != "FOR_ITER":
        return [loop]
    new = _Instruction
    others = [new("PUSH_NULL"), new("COPY", 3), new("CALL", 1), new("POP_TOP"), new("FOR_ITER", target=loop.target)]
    for each in others:
        each.line, each.handler = loop.line, loop.handler
    loop.name, loop.argument, loop.target = "LOAD_CONST", constant, None
    return [loop, *others]


def _expand_call(call: _Instruction, constants: int) -> list[_Instruction]:
    """Turns `call` itself into the first new instruction, so that jumps to it stay right, and gives the others."""
    depth, new = _operands(call), _Instruction
    plain, done, end = new("POP_TOP"), new("NOP"), new("END_SEND")
    send = new("SEND", target=end)
    others = [
        *(new("PUSH_NULL"), new("COPY", depth + 2), new("CALL", 1)),
        *(new("COPY", 1), new("POP_JUMP_IF_NONE", target=plain)),
        # The twin takes the function's place under the arguments.
        *(new("SWAP", depth + 1), new("POP_TOP"), new(call.name, call.argument)),
        *(new("LOAD_CONST", constants + 1), send, new("YIELD_VALUE", 1), new("RESUME", _AFTER_YIELD_FROM)),
        *(new("JUMP_BACKWARD_NO_INTERRUPT", target=send), end, new("JUMP_FORWARD", target=done)),
        *(plain, new(call.name, call.argument), done),
    ]
    for each in others:
        each.line, each.handler = call.line, call.handler
    call.name, call.argument = "LOAD_CONST", constants
    return others


def _decode(code: CodeType) -> list[_Instruction]:
    raw, lines = code.co_code, [position[0] for position in code.co_positions()]
    found: dict[int, _Instruction] = {}
    jumps = []
    position = start = argument = 0
    while position < len(raw) // 2:
        name, argument = opcode.opname[raw[2 * position]], argument << 8 | raw[2 * position + 1]
        line = lines[position]
        position += 1 + _CACHES.get(name, 0)
        if name == "EXTENDED_ARG":
            continue
        found[start] = _Instruction(name, argument, line=line)
        if name in _JUMPS:
            jumps.append((found[start], position - argument if name in _BACKWARD_JUMPS else position + argument))
        start, argument = position, 0
    for jump, target in jumps:
        jump.target = found[target]
    for entry in vars(dis)["_parse_exception_table"](code):
        handler = (found[entry.target // 2], entry.depth << 1 | entry.lasti)
        for position in range(entry.start // 2, entry.end // 2):
            if position in found:
                found[position].handler = handler
    return list(found.values())


def _encode(instruction: _Instruction) -> bytes:
    argument = instruction.argument
    if instruction.target:
        argument = abs(instruction.target.start - instruction.start - instruction.size())
    units: list[int] = []
    for shift in range(instruction.prefixes(), 0, -1):
        units += (_OP["EXTENDED_ARG"], argument >> 8 * shift & 255)
    return bytes((*units, _OP[instruction.name], argument & 255)) + bytes(2 * _CACHES.get(instruction.name, 0))


def _line_table(instructions: list[_Instruction], line: int) -> Iterator[int]:
    """Lines with no columns, in the format of CPython's InternalDocs/code_objects.md."""
    no_columns, no_line = 0x80 | 13 << 3, 0x80 | 15 << 3
    for each in instructions:
        for left in range(each.size(), 0, -8):
            yield (no_line if each.line is None else no_columns) | min(left, 8) - 1
            if each.line is not None:
                step, line = each.line - line, each.line
                number = abs(step) << 1 | (step < 0)
                while number >= 64:
                    yield 64 | number & 63
                    number >>= 6
                yield number


def _exception_table(instructions: list[_Instruction]) -> Iterator[int]:
    """In the format of CPython's InternalDocs/exception_handling.md."""
    first = instructions[0]
    for each in instructions:
        if each.handler != first.handler:
            if first.handler:
                target, depth = first.handler
                entry = [*map(_big_endian, (first.start, each.start - first.start, target.start, depth))]
                entry[0][0] |= 0x80
                yield from (byte for number in entry for byte in number)
            first = each


def _big_endian(number: int) -> list[int]:
    """Six bits to a byte. The seventh says that more follow."""
    groups = [number & 63]
    while number := number >> 6:
        groups.insert(0, 64 | number & 63)
    return groups
