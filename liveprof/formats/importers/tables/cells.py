"""Cuts the lines of a table into cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from liveprof.formats.importers.tables.numbers import is_number

MAX_LINES_PER_ROW = 4

_SEPARATORS = (";", "\t", "|", ",")  # In a tie, the commas are decimal marks.
_OPEN_QUOTE = re.compile(r'(^|[,;\t|])"[^"]*$')
_COMMENT = ("#", "//")
_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|sum:?", re.IGNORECASE)

NumberedLine = tuple[int, str]  # A line's number, and its text.


def numbered(lines: Iterable[str | None]) -> Iterator[NumberedLine | None]:
    """A quoted cell may go on over a few lines, which then count as one. None is passed on."""
    held: list[NumberedLine] = []
    number = 0
    for line in lines:
        if line is None:
            yield None
            continue
        number += 1
        if not held and not ('"' in line and line.count('"') % 2 and _OPEN_QUOTE.search(line)):
            yield number, line
            continue
        held.append((number, line))
        text = " ".join(each for _, each in held)
        if not text.count('"') % 2:
            yield held[0][0], text
        elif len(held) == MAX_LINES_PER_ROW:
            yield from held
        else:
            continue
        held = []
    yield from held


def split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(line.split())
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        row = [line]
    return [cell.strip() for cell in row]


def cells(line: str, separator: str) -> list[str]:
    """Splits a line and drops the empty cells at its end, so a blank row has no cells."""
    row = split(line, separator)
    while row and not row[-1]:
        row.pop()
    return row


def separator_of(lines: Sequence[str]) -> str:
    """The separator that gives the most lines the same width. A space is the last resort."""

    def agreeing(separator: str) -> int:
        rows = (cells(line, separator) for line in lines)
        widths = Counter(len(row) for row in rows if has_numbers(row))
        return max((count for width, count in widths.items() if width > 1), default=0)

    def cutting(separator: str) -> int:
        return sum(len(cells(line, separator)) > 1 for line in lines)

    best = max(_SEPARATORS, key=lambda separator: (agreeing(separator), cutting(separator)))
    if cutting(best) and not agreeing(" "):  # Such as a header with no rows yet.
        return best
    return best if 2 * max(agreeing(best), cutting(best) - 1) > agreeing(" ") else " "


def usual_width(rows: Iterable[Sequence[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def is_comment(row: Sequence[str]) -> bool:
    """A spreadsheet's `#N/A` or `####` among numbers is a bad cell, not a comment."""
    first = row[0] if row else ""
    return first.startswith(_COMMENT) and not (
        re.fullmatch(r"#(#+|N/A|[A-Z/0]+[!?])", first) and any(map(is_number, row))
    )


def has_numbers(row: Sequence[str]) -> bool:
    return any(map(is_number, row)) and not is_comment(row)


def is_total(row: Sequence[str]) -> bool:
    """Whether it is a row of totals. Such a row has empty cells where a sum would mean nothing."""
    label = next(filter(None, row), "")
    return bool(_TOTAL.fullmatch(label)) and (not all(row) or len(row) == 2)


def is_blank(row: Sequence[str]) -> bool:
    """Comments and ruled lines count as blank too."""
    return is_comment(row) or not any(map(str.isalnum, "".join(row)))
