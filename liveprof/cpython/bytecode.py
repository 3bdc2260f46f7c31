"""Rewrites a function of Python 3.11 so that the shim can time it, in its own frame.

That version has no `sys.monitoring`, and both a wrapper and a hook on frame evaluation would make
callers keep their arguments alive. So a prologue leaves one value at the bottom of the function's
stack, and each return drops it first. An exception drops it too, as it empties the stack. Here that
value is None, which is what pickling and compilers see.
`shim/src/python/timed_code.h` makes it a timer.

On each side of a yield, another None is pushed and dropped. The shim makes those tell the timer.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from liveprof.cpython import lines
from liveprof.cpython.lines import UNIT, Location

MAX_UNITS = 20_000

_POP_TOP, _NOP, _RETURN_VALUE, _SWAP, _LOAD_CONST = 1, 9, 83, 99, 100
_YIELD_VALUE, _JUMP_FORWARD, _SEND, _EXTENDED_ARG, _RESUME = 86, 110, 123, 144, 151
_FORWARD_JUMPS = {93, 110, 111, 112, 114, 115, 123, 128, 129}
_BACKWARD_JUMPS = {134, 140, 173, 174, 175, 176}
_PUSH_EXC_INFO = 35
_PROLOGUE_UNITS, _SIGNAL_UNITS, _DECOY_UNITS = 3, 4, 2
_MOST_GROWTH = 1 + _SIGNAL_UNITS + _DECOY_UNITS  # Of one unit.

_ENTRY_START, _MORE_DIGITS, _DIGIT_BITS = 0x80, 0x40, 6  # In the table of exceptions.
_ONE_DEEPER = 2  # An entry's depth stands above one bit of flags.


class Code(NamedTuple):
    """The parts of a code object that change."""

    bytecode: bytes
    line_table: bytes
    exception_table: bytes


class Places(NamedTuple):
    """The offsets at which None is pushed, for the shim to change."""

    starts: list[int]
    suspensions: list[int]
    resumptions: list[int]


class _Instruction(NamedTuple):
    start: int  # In code units, like `end`. It includes the instruction's EXTENDED_ARGs.
    end: int
    opcode: int
    argument: int

    @property
    def target(self) -> int | None:
        if self.opcode in _BACKWARD_JUMPS:
            return self.end - self.argument
        return self.end + self.argument if self.opcode in _FORWARD_JUMPS else None


def with_timer(code: Code, none_index: int) -> tuple[Code, Places]:
    """Raises ValueError if it cannot. `none_index` is where the constants will have a None."""
    instructions = list(_instructions(code.bytecode))
    first = next((each for each in instructions if each.opcode == _RESUME), None)
    if first is None or max(len(code.bytecode) // UNIT, none_index) > MAX_UNITS:
        raise ValueError("it is too long")

    sends = {each.end: each for each in instructions if each.opcode == _SEND}
    # What is thrown into it goes straight to a handler, past the signal after the yield.
    yields = any(each.opcode == _YIELD_VALUE for each in instructions)
    resuming = (_RESUME, _PUSH_EXC_INFO) if yields else (_RESUME,)

    # How many units each old one turns into, and so where each moves to.
    sizes = [1] * (len(code.bytecode) // UNIT)
    for each in instructions:
        sizes[each.start] += _growth_of(each, each.start in sends)
        sizes[each.start] += _SIGNAL_UNITS * (each.opcode in resuming and each is not first)
    line_table = _moved_lines(code.line_table, sizes, first.end)
    sizes[first.start] += _PROLOGUE_UNITS
    moved = [0, *itertools.accumulate(sizes)]
    if moved[-1] > 0xFFFF:  # One EXTENDED_ARG must hold any jump.
        raise ValueError("it is too long")

    bytecode, places = bytearray(), Places([], [], [])
    push_none = _encoded(_LOAD_CONST, none_index, 2) + _encoded(_NOP, 0, 1)
    signal = push_none + _encoded(_POP_TOP, 0, 1)
    for each in instructions:
        units = moved[each.end] - moved[each.start]
        if each.opcode in resuming:
            bytecode += _encoded(each.opcode, each.argument, 1)
            (places.starts if each is first else places.resumptions).append(len(bytecode))
            bytecode += push_none if each is first else signal
        elif each.opcode == _YIELD_VALUE:
            places.suspensions.append(len(bytecode))
            bytecode += signal
            if (send := sends.get(each.start)) and send.target:
                bytecode += _decoy(moved[send.target] - moved[each.end] + 1)
            bytecode += _encoded(_YIELD_VALUE, each.argument, 1)
        elif each.opcode == _RETURN_VALUE:
            bytecode += bytes([_SWAP, 2, _POP_TOP, 0, _RETURN_VALUE, 0])
        elif each.target is not None:
            bytecode += _encoded(each.opcode, abs(moved[each.target] - moved[each.end]), units)
        else:
            bytecode += _encoded(each.opcode, each.argument, units)
    handlers = _moved_handlers(code.exception_table, moved)
    return Code(bytes(bytecode), line_table, handlers), places


def _growth_of(instruction: _Instruction, follows_send: bool) -> int:
    if instruction.opcode == _RETURN_VALUE:
        return 2
    if instruction.opcode == _YIELD_VALUE:
        return _SIGNAL_UNITS + _DECOY_UNITS * follows_send
    # Short jumps get no EXTENDED_ARG, so that Python can still specialise them.
    is_short = instruction.end - instruction.start == 1 and instruction.target is not None
    return int(is_short and _MOST_GROWTH * instruction.argument > 0xFF)


def _decoy(distance: int) -> bytes:
    """A SEND that never runs. `throw()` reads the unit before a yield to learn where it ends."""
    if distance > 0xFF:
        raise ValueError("an await is not as Python's compiler makes it")
    return _encoded(_JUMP_FORWARD, 1, 1) + _encoded(_SEND, distance, 1)


def _instructions(bytecode: bytes) -> Iterator[_Instruction]:
    start = argument = 0
    for end, (opcode, byte) in enumerate(zip(bytecode[::2], bytecode[1::2], strict=True), 1):
        argument = argument << 8 | byte
        if opcode != _EXTENDED_ARG:
            yield _Instruction(start, end, opcode, argument)
            start, argument = end, 0


def _encoded(opcode: int, argument: int, units: int) -> bytes:
    opcodes = [_EXTENDED_ARG] * (units - 1) + [opcode]
    return bytes(itertools.chain(*zip(opcodes, argument.to_bytes(units, "big"), strict=True)))


def _moved_lines(table: bytes, sizes: list[int], prologue: int) -> bytes:
    """The prologue has no line, so that a debugger does not stop there."""
    entries, end = [], 0
    for location in lines.locations(table):
        start, end = end, end + location.units
        units = sum(sizes[start:end])
        while units:
            entries.append(location._replace(units=min(units, 8)).encoded())
            units -= min(units, 8)
            if location.kind != lines.NO_LOCATION:
                location = Location(lines.NO_COLUMNS, 1, b"\0")  # The same line again.
        if start < prologue <= end:
            entries.append(Location(lines.NO_LOCATION, _PROLOGUE_UNITS, b"").encoded())
    return b"".join(entries)


def _moved_handlers(table: bytes, moved: list[int]) -> bytes:
    numbers, result = _numbers(table), bytearray()
    for start, length, handler, depth in zip(numbers, numbers, numbers, numbers, strict=True):
        entry = (moved[start], moved[start + length] - moved[start], moved[handler])
        digits = b"".join(map(_digits, (*entry, depth + _ONE_DEEPER)))
        result += bytes([digits[0] | _ENTRY_START]) + digits[1:]
    return bytes(result)


def _numbers(table: bytes) -> Iterator[int]:
    value = 0
    for byte in table:
        value = value << _DIGIT_BITS | byte % _MORE_DIGITS
        if not byte & _MORE_DIGITS:
            yield value
            value = 0


def _digits(value: int, flag: int = 0) -> bytes:
    higher, digit = divmod(value, _MORE_DIGITS)
    return (_digits(higher, _MORE_DIGITS) if higher else b"") + bytes([digit | flag])
