"""The parts that pages of details and help are made of."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from liveprof.tui.view import View
from liveprof.tui.widgets.columns import Column, ColumnLayout
from liveprof.tui.widgets.text import Fragment, Line, wrapped

Page = Callable[[View, int], list[Line]]  # It is called again for each new view and width.

RowT = TypeVar("RowT")
LABEL_WIDTH = 12
SECTION_ROWS = 12


class TitledPage(NamedTuple):
    title: str
    page: Page


def facts(pairs: Iterable[tuple[str, str | None]], width: int) -> list[Line]:
    """Draws labelled values, wrapped so that none is cut. A value of None is left out."""
    return [
        [Fragment((label if index == 0 else "").ljust(LABEL_WIDTH), "muted"), *line]
        for label, value in pairs
        if value is not None
        for index, line in enumerate(wrapped(value, width - LABEL_WIDTH))
    ]


def heading(title: str) -> list[Line]:
    return [[], [Fragment(title, "strong")]]


def section(
    title: str, columns: Sequence[Column[RowT]], rows: Sequence[RowT], width: int
) -> list[Line]:
    if not rows:
        return []
    layout = ColumnLayout(columns, width, rows)
    lines = [*heading(title), layout.heading(), *map(layout.line, rows[:SECTION_ROWS])]
    if len(rows) > SECTION_ROWS:
        lines.append([Fragment(f"and {len(rows) - SECTION_ROWS:,} more", "muted")])
    return lines
