"""The lines and tables of a report, and how they look as plain text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from liveprof.text import formatting

MAX_CELL = 72


class Table(NamedTuple):
    title: str
    headings: Sequence[str]
    are_figures: Sequence[bool]  # For each column. Figures are aligned to the right.
    rows: Sequence[Sequence[str]]
    limit: int  # How many rows a page with little room shows.


class Heading(str):
    """A line that opens a section."""


Line = str | Table


def table(title: str, columns: str, rows: Sequence[Sequence[str]], limit: int) -> Iterator[Table]:
    """Each of `columns` is `<` or `>` and a heading. A column with nothing known is left out."""
    known = {
        index: column
        for index, column in enumerate(columns.split())
        if any(row[index] != formatting.UNKNOWN for row in rows)
    }
    if rows:
        headings, signs = (
            [each[1:] for each in known.values()],
            (each[0] for each in known.values()),
        )
        cells = [[row[index] for index in known] for row in rows]
        yield Table(title, headings, [sign == ">" for sign in signs], cells, limit)


def as_text(lines: Iterable[Line]) -> str:
    plain = (
        text for each in lines for text in (_laid_out(each) if isinstance(each, Table) else [each])
    )
    text = "\n".join(formatting.printable(line).rstrip() for line in plain)
    return re.sub(r"\n{3,}", "\n\n", text).strip("\n") + "\n"


def cut(cell: str, length: int = MAX_CELL) -> str:
    cell = formatting.printable(cell)
    return cell if len(cell) <= length else cell[: length - 1] + "…"


def _laid_out(table: Table) -> Iterator[str]:
    cells = [table.headings, *(list(map(cut, row)) for row in table.rows[: table.limit])]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    yield ""
    yield table.title
    for row in cells:
        yield "  " + "  ".join(map(_padded, row, widths, table.are_figures))
    if len(table.rows) > table.limit:
        yield f"  and {len(table.rows) - table.limit:,} more, in --format json"


def _padded(cell: str, width: int, is_figure: bool) -> str:
    padding = " " * (width - cell_len(cell))
    return padding + cell if is_figure else cell + padding
