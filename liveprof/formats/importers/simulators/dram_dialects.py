"""The traces of DRAM simulators that are no plain table. Each is rewritten as one, line by line."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from liveprof.formats.importers.simulators.address_columns import ROLES
from liveprof.formats.importers.tables import cells, headings
from liveprof.formats.importers.tables.cells import NumberedLine

COLUMN_BITS, ROW_BITS = 16, 24
HEADER_LINES = 20

_PADDING = " \t\r,;"
_GAP = r"[\s,;]+"
_NUMBER = r"0x[0-9a-f]{1,16}|\d{1,20}"
_DRAMSYS = re.compile(
    rf"(\d{{1,19}}):[\s,;]*(?:\((\d{{1,9}})\){_GAP})?(read|write){_GAP}(?:0x)?([0-9a-f]{{1,16}})"
    rf"(?:{_GAP}0x[0-9a-f]+)?",
    re.IGNORECASE,
)
_WITH_DATA = re.compile(
    rf"(0x[0-9a-f]{{1,16}}){_GAP}(read|write){_GAP}(\d{{1,19}})({_GAP}[0-9a-f]{{16,}})?",
    re.IGNORECASE,
)
_INSTRUCTIONS = re.compile(
    rf"(\d{{1,8}})\s+({_NUMBER})(?:\s+(?:({_NUMBER})|([rw])))?", re.IGNORECASE
)
_VECTOR = re.compile(r"([rw])\s+(\d{1,10}(?:,\d{1,10}){1,7})", re.IGNORECASE)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")


class Dialect(NamedTuple):
    pattern: re.Pattern[str]
    header: str
    rows_of: Callable[[re.Match[str]], list[str]]
    notices: tuple[str, ...] = ()

    def as_table(self, lines: Iterable[NumberedLine | None]) -> Iterator[NumberedLine | None]:
        """A line that does not fit is passed on, to be reported as any table's would be."""
        yield 0, self.header
        for line in lines:
            if line is None:
                yield None
            elif found := self.pattern.fullmatch(line[1].strip(_PADDING)):
                yield from ((line[0], row) for row in self.rows_of(found))
            else:
                yield (
                    line[0],
                    ",".join(["?", *_cells_of(line[1])]) if _is_data(line[1]) else line[1],
                )


def _cells_of(line: str) -> list[str]:
    return re.split(r"[\s,;:]+", line.strip())


def _is_data(line: str) -> bool:
    return cells.has_numbers(_cells_of(line))


def _has_header(lines: Sequence[str]) -> bool:
    rows = (line.split()[: headings.MAX_COLUMNS] for line in lines[:HEADER_LINES])
    return any(
        not cells.is_comment(row) and "address" in headings.columns_in(row, ROLES) for row in rows
    )


def dialect_of(lines: Sequence[str], name: str = "") -> Dialect | None:
    data = [line.strip(_PADDING) for line in lines if _is_data(line)]
    for pattern, choose in (
        (_DRAMSYS, _of_dramsys),
        (_WITH_DATA, _of_dramsim2),
        (_INSTRUCTIONS, _of_instructions),
        (_VECTOR, _of_vectors),
    ):
        matches = [found for found in map(pattern.fullmatch, data) if found]
        if 2 * len(matches) > len(data) and not (pattern is _INSTRUCTIONS and _has_header(lines)):
            return choose(matches, name)
    return None


def _rises(matches: Sequence[re.Match[str]]) -> bool:
    return all(int(a[1]) <= int(b[1]) for a, b in itertools.pairwise(matches))


def _of_dramsys(matches: Sequence[re.Match[str]], name: str) -> Dialect:
    """`CYCLE: (LENGTH) read ADDRESS DATA`. Only the name tells if cycles are relative."""
    is_relative = name.lower().removesuffix(".gz").endswith(".rstl")
    has_lengths, cycle = any(each[2] for each in matches), 0

    def rows_of(found: re.Match[str]) -> list[str]:
        nonlocal cycle
        cycle = int(found[1]) + cycle * is_relative
        return [f"{cycle},{found[3]},0x{found[4]}" + f",{found[2] or ''}" * has_lengths]

    doubt = "Its cycles do not rise. If each counts from the one before, end its name with .rstl."
    notices = () if is_relative or _rises(matches) else (doubt,)
    return Dialect(_DRAMSYS, "cycle,access,address" + ",size" * has_lengths, rows_of, notices)


def _of_dramsim2(matches: Sequence[re.Match[str]], name: str) -> Dialect | None:
    """Its `misc` format may have data after the cycle. Without any, that is a plain table."""
    dialect = Dialect(_WITH_DATA, "cycle,access,address", lambda m: [f"{m[3]},{m[2]},{m[1]}"])
    return dialect if any(each[4] for each in matches) else None


def _of_instructions(matches: Sequence[re.Match[str]], name: str) -> Dialect | None:
    """Ramulator's: the other instructions before a read, its address, and what it evicts."""

    def rows_of(found: re.Match[str]) -> list[str]:
        return [f"{found[4] or 'R'},{found[2]}", *([f"W,{found[3]}"] if found[3] else [])]

    is_a_table_of_cycles = all(each[4] for each in matches) and _rises(matches)
    columns = ([each[index] for each in matches if each[index]] for index in (2, 3))
    has_addresses = all(2 * sum(len(cell) > 3 for cell in each) >= len(each) for each in columns)
    notice = (
        "It is taken for Ramulator's trace of instructions: a count, an address that is read, and "
        "perhaps one that is written back. It has no cycles."
    )
    dialect = Dialect(_INSTRUCTIONS, "access,address", rows_of, (notice,))
    return dialect if has_addresses and not is_a_table_of_cycles else None


def _of_vectors(matches: Sequence[re.Match[str]], name: str) -> Dialect | None:
    """Ramulator 2's: a number for each level of the DRAM, from the channel down to the column."""
    if all(_THOUSANDS.fullmatch(each[2]) for each in matches):
        return None
    upper = matches[0][2].count(",") - 1  # The levels above the row.
    widths = [(64 - ROW_BITS - COLUMN_BITS) // (upper or 1)] * upper + [ROW_BITS, COLUMN_BITS]

    def rows_of(found: re.Match[str]) -> list[str]:
        levels, address = list(map(int, found[2].split(","))), 0
        if len(levels) != len(widths) or any(n >> w for n, w in zip(levels, widths, strict=True)):
            return [f"{found[1]},({found[2].replace(',', ' ')})"]
        for level, width in zip(levels, widths, strict=True):
            address = address << width | level
        return [f"{found[1]},{address:#x}" + f",{levels[0]}" * bool(upper)]

    notice = (
        "It has Ramulator 2's vectors in the place of addresses. Each is shown as one number, "
        f"whose parts have {', '.join(map(str, widths))} bits."
    )
    return Dialect(_VECTOR, "access,address" + ",channel" * bool(upper), rows_of, (notice,))
