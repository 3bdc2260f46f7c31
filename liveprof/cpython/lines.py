"""Finds the line of an instruction in a code object's table, in each of CPython's three formats."""

import bisect
import struct
import sys
from collections.abc import Iterator
from typing import NamedTuple

UNIT = 2  # The size of an instruction, in bytes.
_NO_LINE_IN_3_10 = -128

# The kinds of entry since 3.11. Those below ONE_LINE stay on the line.
ONE_LINE, NO_COLUMNS, LONG, NO_LOCATION = 10, 13, 14, 15
ENTRY_START = 0x80
_MORE_DIGITS, _DIGIT_BITS = 0x40, 6


class Location(NamedTuple):
    """An entry of the table since 3.11."""

    kind: int
    units: int  # How many instructions it covers: 1 to 8.
    details: bytes

    @property
    def line_change(self) -> int:
        if self.kind in (NO_COLUMNS, LONG):
            return _signed_number(self.details)
        return self.kind - ONE_LINE if ONE_LINE <= self.kind < NO_COLUMNS else 0

    def encoded(self) -> bytes:
        return bytes([ENTRY_START | self.kind << 3 | self.units - 1]) + self.details


class LineTable:
    def __init__(self, minor: int, table: bytes, first_line: int) -> None:
        self._ends: list[int] = []
        self._lines: list[int] = []
        end = 0
        for length, line in _ranges(minor, table, first_line):
            self._ends.append(end := end + length)
            self._lines.append(line)

    def line_at(self, offset: int) -> int:
        """`offset` is in bytes. An instruction that has no line gives 0."""
        index = bisect.bisect(self._ends, offset)
        return self._lines[index] if index < len(self._lines) else 0


def _ranges(minor: int, table: bytes, line: int) -> Iterator[tuple[int, int]]:
    """The length in bytes of each run of instructions, and its line."""
    if minor >= 11:
        for location in locations(table):
            line += location.line_change
            yield location.units * UNIT, 0 if location.kind == NO_LOCATION else line
        return
    for length, change in struct.iter_unpack("Bb", table[: len(table) & ~1]):
        if minor == 9:
            yield length, line
            line += change
        elif change == _NO_LINE_IN_3_10:
            yield length, 0
        else:
            yield length, (line := line + change)
    if minor == 9:
        yield sys.maxsize, line


def locations(table: bytes) -> Iterator[Location]:
    starts = [index for index, byte in enumerate(table) if byte & ENTRY_START]
    for start, end in zip(starts, [*starts[1:], len(table)], strict=False):
        yield Location(table[start] >> 3 & 15, (table[start] & 7) + 1, table[start + 1 : end])


def _signed_number(digits: bytes) -> int:
    value = 0
    for position, digit in enumerate(digits):
        value |= (digit & ~_MORE_DIGITS) << position * _DIGIT_BITS
        if not digit & _MORE_DIGITS:
            break
    return -(value >> 1) if value & 1 else value >> 1
