"""Finds a table's header, and what each of its headings stands for and in which unit."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from liveprof.errors import LiveprofError
from liveprof.formats.importers.tables import cells
from liveprof.formats.importers.tables.cells import NumberedLine
from liveprof.formats.importers.tables.numbers import Numbers, decimal_mark, is_number
from liveprof.text import formatting

LINES_SEARCHED = 200
MAX_COLUMNS = 256
MAX_HEADING = 80
CYCLES, NANOSECONDS = "cycles", "ns"

BASE = "(hex|dec)(?:adecimal|imal)?"
_BRACKETS = re.compile(r"(.*)[(\[](.*)[)\]]")
_MAX_WORDS_PER_HEADING = 4


class Unit(NamedTuple):
    base_unit: str
    scale: Decimal | int = 1  # In base units.


SIZE_UNITS = {
    "b|bytes?": Unit("bytes"),
    "bits?": Unit("bytes", Decimal("0.125")),
    "ki?b(?:ytes?)?|ki[lb][oi]bytes?": Unit("bytes", 1 << 10),
    "mi?b(?:ytes?)?|me[gb][ai]bytes?": Unit("bytes", 1 << 20),
    "gi?b(?:ytes?)?|gi[gb][ai]bytes?": Unit("bytes", 1 << 30),
}
TIME_UNITS = {
    "(?:core|dram|clock)?cycles?|cyc|clocks?|clks?|ticks?": Unit(CYCLES),
    "ps|psecs?|picoseconds?": Unit(NANOSECONDS, Decimal("0.001")),
    "ns|nsecs?|nanos(?:econds?)?": Unit(NANOSECONDS),
    "[uμ]s|[uμ]secs?|micros(?:econds?)?": Unit(NANOSECONDS, 10**3),
    "ms|msecs?|millis(?:econds?)?": Unit(NANOSECONDS, 10**6),
    "secs?|seconds?": Unit(NANOSECONDS, 10**9),
}


class RoleSpec(NamedTuple):
    """The headings that a role can have, as patterns in lower case with no signs or spaces.

    The best pattern comes first.
    """

    spellings: tuple[str, ...]
    units: Mapping[str, Unit] = {}


class Column(NamedTuple):
    position: int
    heading: str = ""
    unit: Unit | None = None
    base: str | None = None  # "hex" or "dec", if its heading says.

    @property
    def clock(self) -> str:
        """The clock that a column of times counts in."""
        return self.unit.base_unit if self.unit else CYCLES

    def cell(self, row: Sequence[str]) -> str:
        return row[self.position] if self.position < len(row) else ""


@dataclass
class Table:
    """The first rows of a table.

    `rows` holds only the rows with numbers. `headings` is empty if there is no header.
    """

    separator: str
    rows: list[list[str]]
    headings: list[str] = field(default_factory=list)
    header_lines: tuple[int, ...] = ()
    columns: dict[str, Column] = field(default_factory=dict)  # By role.

    @functools.cached_property
    def width(self) -> int:
        return cells.usual_width(self.rows)

    def sample(self, position: int) -> list[str]:
        return [row[position] for row in self.rows if position < len(row) and row[position]]

    def numbers(self, role: str, *, is_hex: bool = False, is_exact: bool = False) -> Numbers:
        """Returns a reader for the column. A base in its heading overrides `is_hex`."""
        column = self.columns[role]
        unit = column.unit or Unit("")
        return Numbers(
            self.sample(column.position),
            self.separator,
            scale=unit.scale,
            table_mark=decimal_mark(
                c for each in self.columns.values() for c in self.sample(each.position)
            ),
            is_hex=column.base == "hex" if column.base else is_hex,
            has_fractions=not is_exact and (unit.scale > 1 or unit.base_unit == NANOSECONDS),
            is_exact=is_exact,
        )

    def label(self, position: int) -> str:
        """What to call a column in a message."""
        if position < len(self.headings) and self.headings[position]:
            return formatting.quoted([self.headings[position]])
        return f"column {position + 1} ({formatting.quoted(self.sample(position), 1)})"

    def unused(self) -> list[int]:
        used = {column.position for column in self.columns.values()}
        positions = range(min(max(self.width, len(self.headings)), MAX_COLUMNS))
        return [
            each
            for each in positions
            if each not in used and (self.sample(each) or any(self.headings[each : each + 1]))
        ]

    def lacking(self, name: str, what: str, advice: str) -> LiveprofError:
        unused = ", ".join(map(self.label, self.unused()[:12]))
        cause = f" Not understood: {unused}." if unused else ""
        return LiveprofError(f"No column of {name} {what}.{cause} {advice}")

    def notices(self, name: str) -> list[str]:
        """Names the assumptions about its columns, and the columns that were left out."""
        messages = []
        if unused := self.unused():
            messages.append(f"Not used from {name}: {', '.join(map(self.label, unused))}.")
        for position, heading, unit, _ in self.columns.values():
            is_multiple = unit and unit.base_unit == "bytes" and unit.scale > 1
            if unit and is_multiple and not re.search("[kmg]ib|mebi", heading, re.IGNORECASE):
                messages.append(
                    f"{self.label(position)} is taken to count units of {unit.scale:,} bytes."
                )
        return messages

    def guess(self, name: str) -> str:
        """The notice for a table with no header, which says how its columns were assigned."""
        roles = sorted((column.position + 1, role) for role, column in self.columns.items())
        taken = ", ".join(f"{number} as the {role}" for number, role in roles)
        return f"{name} has no header line, so its columns were told by their content: {taken}."

    def is_header(self, row: list[str]) -> bool:
        """Whether the row repeats the header, as it does where two files were joined."""
        return bool(self.headings) and _squashed("".join(row)) == _squashed("".join(self.headings))

    def is_title(self, line: int, row: list[str]) -> bool:
        """Any line above the header is a title, unless it looks like the rows below."""
        return line <= max(self.header_lines, default=0) and not (
            len(row) == self.width and cells.has_numbers(row)
        )


def table_of(lines: Sequence[NumberedLine], roles: Mapping[str, RoleSpec], name: str) -> Table:
    separator = cells.separator_of([text for _, text in lines[:LINES_SEARCHED]])
    rows = {number: row for number, text in lines if (row := cells.cells(text, separator))}
    table = Table(separator, list(filter(cells.has_numbers, rows.values())))
    candidates = [
        (len(columns), -number, headings, columns)
        for number, text in lines[:LINES_SEARCHED]
        if number in rows
        and len(rows[number]) <= MAX_COLUMNS
        and not any(map(is_number, rows[number]))
        for headings in [_headings(cells.split(text, separator), table, roles)]
        for columns in [columns_in(headings, roles)]
        if _is_header(rows[number], headings, columns, table)
    ]
    if not candidates:
        return table
    _, negated, headings, columns = max(candidates, key=lambda each: each[:2])
    header_lines: tuple[int, ...] = (-negated,)
    below = next((number for number in rows if number > -negated), 0)
    if below and _are_units(rows[below]):
        units = [*rows[below], *[""] * len(headings)]
        headings = [f"{each} {unit}".strip() for each, unit in zip(headings, units, strict=False)]
        header_lines, columns = (-negated, below), columns_in(headings, roles)
    data = [row for n, row in rows.items() if n > -negated and cells.has_numbers(row)]
    table = Table(separator, data or table.rows, headings, header_lines, columns)
    # A table that is separated by spaces has no empty cells, so each heading needs a column.
    if separator == " " and table.rows and len(headings) > max(map(len, table.rows)):
        raise LiveprofError(
            f"{name} has {table.width} columns, and it cannot be told which of these headings "
            f"each has: {formatting.quoted(headings, 16)}. Separate them with commas."
        )
    return table


def _is_header(
    row: list[str], headings: list[str], columns: Mapping[str, Column], table: Table
) -> bool:
    """Tells a header from a title or a comment.

    A header with unknown headings still counts, so that it is reported and not skipped.
    """
    count = sum(map(bool, headings))
    fits = table.width in (len(row), len(headings))
    if table.separator == " " or cells.is_comment(row):
        return count > 1 and (
            2 * len(columns) > count
            or (fits and 2 * len(columns) >= count)
            or (fits and "address" in columns)
        )
    return (
        count > 1 and not cells.is_blank(row) and (fits or len(columns) > 1 or "address" in columns)
    )


def _headings(row: list[str], table: Table, roles: Mapping[str, RoleSpec]) -> list[str]:
    """Where spaces separate the cells, a heading of several words is put together again."""
    if table.separator != " " or len(row) <= table.width:
        return row
    headings: list[str] = []
    while row:
        lengths = range(min(len(row), _MAX_WORDS_PER_HEADING), 1, -1)
        length = next(
            (n for n in lengths if row[0].strip("#/") and columns_in([" ".join(row[:n])], roles)), 1
        )
        heading, row = " ".join(row[:length]), row[length:]
        if heading.startswith(("(", "[")) and headings:
            heading = f"{headings.pop()} {heading}"
        headings.append(heading)
    is_comment = headings[0] in ("#", "//") and len(headings) != table.width
    return headings[is_comment:]


def _are_units(row: list[str]) -> bool:
    pattern = "|".join([*SIZE_UNITS, *TIME_UNITS, BASE, ""])
    return not cells.is_blank(row) and all(re.fullmatch(pattern, _squashed(cell)) for cell in row)


def columns_in(headings: Sequence[str], roles: Mapping[str, RoleSpec]) -> dict[str, Column]:
    """Each role gets the heading that is spelled best for it, and no heading has two roles."""
    columns: dict[str, Column] = {}
    free = {
        position: _spellings(each)
        for position, each in enumerate(headings)
        if 0 < len(each) <= MAX_HEADING
    }
    for name, role in roles.items():
        matches = (
            (position, found)
            for spelling in role.spellings
            for position, texts in free.items()
            for found in map(_pattern(spelling, tuple(role.units)).fullmatch, texts)
            if found
        )
        if match := next(matches, None):
            position, found = match
            unit = next(
                (u for p, u in role.units.items() if re.fullmatch(p, found["unit"] or "")), None
            )
            base = (found["before"] or found["after"] or "")[:3] or None
            columns[name] = Column(position, headings[position], unit, base)
            del free[position]
    return columns


@functools.cache
def _pattern(spelling: str, units: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(
        f"(?P<before>{BASE})?(?:{spelling})(?:(?:in)?(?P<unit>{'|'.join(units) or '(?!)'}))?"
        f"(?:(?:in)?(?P<after>{BASE}))?"
    )


def _spellings(heading: str) -> list[str]:
    """What is in brackets is a unit, as in `size (KB)`, or belongs in front: `cycle (core)`."""
    found = _BRACKETS.fullmatch(heading)
    texts = [heading, *([f"{found[2]} {found[1]}"] if found else [])]
    return [_squashed(each) or "number" * (each == "#") for each in texts]


def _squashed(heading: str) -> str:
    # An `s` means seconds only as a word of its own. Letters of any script are kept, since dropping
    # one could turn `μs` into `s`.
    text = re.sub(r"(?<![^\s_(\[/-])s(?=\W*$)", "seconds", heading.casefold().replace("0x", "hex"))
    return re.sub(r"[^\w\ufffd]|_", "", text)
