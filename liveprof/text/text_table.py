"""Tables in plain text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len

from liveprof.text import formatting

MAX_CELL = 72


def table(title: str, columns: str, rows: Sequence[Sequence[str]], limit: int) -> Iterator[str]:
    """Each of `columns` is `<` or `>` and a heading. A column with nothing known is left out."""
    if not rows:
        return
    headings = columns.split()
    cells = [[heading[1:] for heading in headings], *(list(map(_cut, row)) for row in rows[:limit])]
    kept = [i for i in range(len(headings)) if any(row[i] != formatting.UNKNOWN for row in rows)]
    headings, *cells = ([row[i] for i in kept] for row in (headings, *cells))
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    yield ""
    yield title
    for row in cells:
        yield "  " + "  ".join(map(_padded, row, widths, headings))
    if len(rows) > limit:
        yield f"  and {len(rows) - limit:,} more, in --format json"


def as_text(lines: Iterable[str]) -> str:
    text = "\n".join(formatting.printable(line).rstrip() for line in lines)
    return re.sub(r"\n{3,}", "\n\n", text).strip("\n") + "\n"


def _cut(cell: str) -> str:
    cell = formatting.printable(cell)
    return cell if len(cell) <= MAX_CELL else cell[: MAX_CELL - 1] + "…"


def _padded(cell: str, width: int, heading: str) -> str:
    padding = " " * (width - cell_len(cell))
    return cell + padding if heading.startswith("<") else padding + cell
