"""Finds the line of an instruction in a code object's table, in each of CPython's three formats."""

import struct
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


def line_at(minor: int, table: bytes, first_line: int, offset: int) -> int:
    """`offset` is in bytes. An instruction that has no line gives 0."""
    line, end = first_line, 0
    if minor >= 11:
        for location in locations(table):
            line += location.line_change
            if offset < (end := end + location.units * UNIT):
                return 0 if location.kind == NO_LOCATION else line
        return 0
    for length, change in struct.iter_unpack("Bb", table[: len(table) & ~1]):
        end += length
        if minor == 9:
            if offset < end:
                break
            line += change
        else:
            line += change * (change != _NO_LINE_IN_3_10)
            if offset < end:
                return 0 if change == _NO_LINE_IN_3_10 else line
    return line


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
