"""Reads numbers in decimal or hex, and as spreadsheets write them in any language."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

LIMIT = 2**64
SPREADSHEET_DIGITS = 15  # A spreadsheet replaces any further digits with zeros.
LOST_DIGITS = (
    f"a spreadsheet seems to have rounded the addresses to {SPREADSHEET_DIGITS} digits. Write them "
    "in hex with 0x."
)

_ABSENT = frozenset(("", "-", "-1", "na", "n/a", "nan", "none", "null", "never", "inf"))
_HEX = re.compile(r"(0x)?([0-9a-f][0-9a-f_]{0,31})(h)?", re.IGNORECASE)
_DECIMAL = re.compile(
    r"\+?(\d[\d.,'’_ \u00a0\u202f]{0,47})(e[-+]\d{1,3}|(?<=[.,]\d)e\d\d?)?",
    re.IGNORECASE | re.ASCII,
)
_SPACERS = "'’_ \u00a0\u202f"
# By the decimal mark: the whole part, with or without separators of thousands, and the fraction.
_WITH_MARK = {
    mark: re.compile(
        rf"(\d+|[1-9]\d{{0,2}}(?:[{other}{_SPACERS}]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})(?:[{mark}](\d*))?"
    )
    for mark, other in (".,", ",.")
}
# These are valid hex, but more likely a size in bytes or a power of ten.
_DOUBTFUL_HEX = re.compile(r"\d+(b|e\d+)", re.IGNORECASE)


class CellError(ValueError):
    """Its text is a clause, which the caller puts after the cell's text."""


class NotWholeError(CellError):
    def __init__(self) -> None:
        super().__init__("is not a whole number")


def is_number(cell: str) -> bool:
    return bool(_DECIMAL.fullmatch(cell)) or (
        bool(_HEX.fullmatch(cell)) and any(map(str.isdigit, cell))
    )


def is_absent(cell: str) -> bool:
    """Whether it is one of the ways to say that there is no value."""
    return cell.lower() in _ABSENT


def has_bare_hex(column: Iterable[str]) -> bool:
    """Whether a cell is hex with no 0x. If so, the whole column is hex, even cells of digits."""
    found = filter(None, map(_HEX.fullmatch, column))
    return any(not each[1] and re.search("[a-f]", each[2], re.IGNORECASE) for each in found)


def has_hex_amounts(column: Iterable[str]) -> bool:
    return has_bare_hex(cell for cell in column if not _DOUBTFUL_HEX.fullmatch(cell))


def has_lost_digits(column: Iterable[str]) -> bool:
    """Whether its long numbers end in more zeros than chance would give them."""
    tails = [cell[SPREADSHEET_DIGITS:] for cell in set(column) if cell.isdecimal()]
    return len(digits := "".join(tails)) >= 5 and not digits.strip("0")


class Numbers:
    """Reads the cells of one column, whose `sample` tells how they are written.

    A number is multiplied by `scale`. It may have a fraction only if the column `has_fractions`.
    One that `is_exact`, as an address is, must have all its digits. `table_mark` is the decimal
    mark that the other columns show, for when this one does not.
    """

    def __init__(
        self,
        sample: Sequence[str],
        separator: str,
        *,
        scale: Decimal | int = 1,
        table_mark: str | None = None,
        is_hex: bool = False,
        has_fractions: bool = False,
        is_exact: bool = False,
    ) -> None:
        self.is_hex = is_hex
        self._scale, self._has_fractions, self._is_exact = scale, has_fractions, is_exact
        mark = decimal_mark(sample) or table_mark
        self._marks = mark or _likely_marks(sample, separator, has_fractions)
        self.rounded: str | None = None  # The first cell that may have lost digits.

    def read(self, cell: str) -> int:
        """Raises CellError."""
        if cell.isdigit() and cell.isascii() and len(cell) < 32:
            value: Decimal | int = int(cell, 16 if self.is_hex else 10)
        elif (found := _HEX.fullmatch(cell)) and (found[1] or found[3] or self.is_hex):
            value = int(found[2].replace("_", ""), 16)
        else:
            value = self._decimal(cell)
        if (scaled := round(value * self._scale)) >= LIMIT:
            raise CellError("is too large")
        return scaled

    def _decimal(self, cell: str) -> Decimal:
        found = _DECIMAL.fullmatch(cell)
        marks = ".," if found and found[2] else self._marks
        candidates = _possible_values(found[1], marks) if found else []
        if found and found[2]:  # Before an exponent, a mark never separates thousands.
            candidates = sorted(candidates)[:1]
        if not found or not candidates:
            raise CellError("is not a number") if self._has_fractions else NotWholeError()
        if len(set(candidates)) > 1:
            raise CellError(
                f"may be {min(candidates).normalize():f} or {max(candidates)}. Write it with no "
                "separator of thousands"
            )
        value = Decimal(f"{candidates[0]}{found[2] or ''}")
        if int(value.as_tuple().exponent) > 0 and value:
            if self._is_exact:
                raise CellError(
                    "may have been rounded by a spreadsheet. Write it in full, or in hex with 0x"
                )
            self.rounded = self.rounded or cell
        if value != value.to_integral_value() and not self._has_fractions:
            raise NotWholeError
        if self.is_hex:  # A spreadsheet has taken hex of digits alone for decimal.
            if found[2]:
                raise CellError("is hex that a spreadsheet has changed. Write it with 0x")
            return Decimal(int(str(int(value)), 16))
        return value


def _possible_values(digits: str, marks: str) -> list[Decimal]:
    """Returns its value with each of these decimal marks, for the marks that fit."""
    found = filter(None, (_WITH_MARK[mark].fullmatch(digits) for mark in marks))
    return [
        Decimal(re.sub(r"\D", "", each[1]) + (f".{each[2]}" if each[2] else "")) for each in found
    ]


def _plain_digits(sample: Iterable[str]) -> list[str]:
    return [each[1] for each in map(_DECIMAL.fullmatch, sample) if each and not each[2]]


def decimal_mark(sample: Iterable[str]) -> str | None:
    """Returns the decimal mark, if only one fits all these cells."""
    numbers = _plain_digits(cell for cell in sample if "." in cell or "," in cell)
    fits = [{m for m, pattern in _WITH_MARK.items() if pattern.fullmatch(n)} for n in numbers]
    possible = set(_WITH_MARK).intersection(*filter(None, fits))
    return possible.pop() if len(possible) == 1 else None


def _likely_marks(sample: Sequence[str], separator: str, has_fractions: bool) -> str:
    """Returns the possible decimal marks. If there are 2, a cell such as 1.024 is ambiguous."""
    numbers = _plain_digits(sample)
    has_points = any("." in each for each in numbers)
    if has_fractions:
        return ".," if separator == ";" or (not has_points and separator != ",") else "."
    # Whole numbers get decimals only from a spreadsheet's format, and then all of them do.
    is_formatted = separator == "," and all("." in each for each in numbers)
    return ".," if has_points and not is_formatted else "."
