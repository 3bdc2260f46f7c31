"""Tables as people save them: with any separator, a title, blank rows, and hex or decimal."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

_SEPARATORS = (",", ";", "\t", "|", " ")
_NUMBER = re.compile(r"(0x)?([0-9a-f_]{1,32}?)(h|\.0*)?", re.IGNORECASE)
_GROUPED = re.compile(r"\d{1,3}([,' \u00a0\u202f]\d{3})+")


def cells(line: str, separator: str) -> list[str]:
    """Empty for a blank row or a comment."""
    if separator == " ":
        line = " ".join(line.split())
    if '"' in line:
        row = next(csv.reader([line.replace("\0", "")], delimiter=separator, skipinitialspace=True))
    else:
        row = line.split(separator)
    row = [cell.strip() for cell in row]
    while row and not row[-1]:
        row.pop()
    return row


def separator_of(lines: Sequence[str]) -> str:
    """The one that cuts the most lines into as many cells. A space is the last resort."""

    def agreeing(separator: str) -> int:
        widths = Counter(len(cells(line, separator)) for line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0)

    best = max(_SEPARATORS[:-1], key=agreeing)
    return best if 2 * agreeing(best) > agreeing(" ") else " "


def header_in(row: Sequence[str], names: Mapping[str, str]) -> dict[str, int]:
    """The place of each column. `names` has a pattern for the ways to spell each."""
    spelled = [re.sub(r"\(.*\)|\[.*\]|[^a-z]", "", cell.lower()) for cell in row]
    return {
        name: places[0]
        for name, pattern in names.items()
        if (places := [i for i, cell in enumerate(spelled) if re.fullmatch(pattern, cell)])
    }


def is_number(cell: str) -> bool:
    return bool(_GROUPED.fullmatch(cell) or (_NUMBER.fullmatch(cell) and re.search(r"\d", cell)))


def has_bare_hex(column: Iterable[str]) -> bool:
    """Then all of its numbers are hex, even those of digits alone."""
    found = filter(None, map(_NUMBER.fullmatch, column))
    return any(not each[1] and re.search("[a-f]", each[2], re.IGNORECASE) for each in found)


def number(cell: str, *, is_hex: bool = False) -> int:
    """Raises ValueError."""
    if cell.isascii() and cell.isdigit() and len(cell) < 17:
        return int(cell, 16 if is_hex else 10)
    if _GROUPED.fullmatch(cell):
        cell = re.sub(r"\D", "", cell)
    if not (found := _NUMBER.fullmatch(cell)):
        raise ValueError(cell)
    is_marked = found[1] or (found[3] or "").lower() == "h"
    if (value := int(found[2], 16 if is_hex or is_marked else 10)) >= 2**64:
        raise ValueError(cell)
    return value
