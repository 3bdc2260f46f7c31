"""Describes a table's columns, and fits them to a width."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from liveprof.tui.widgets.text import Fragment, Line, Role, fit, shorten

RowT = TypeVar("RowT")
GAP = 1


@dataclass(frozen=True)
class Column(Generic[RowT]):
    title: str
    width: int
    cell: Callable[[RowT, int], Line]
    meaning: str = ""
    sort_key: Callable[[RowT], Any] | None = None  # Ascending.
    text: Callable[[RowT], str] | None = None  # What a filter looks at.
    is_default_sort: bool = False
    align_right: bool = False
    widest: int = 0  # It takes spare room, up to this.
    dispensable: int = 0  # When room is short, the highest goes first. Zero never does.
    is_telling: Callable[[Sequence[RowT]], bool] | None = None  # If not, it is left out.


def name_column(
    title: str,
    width: int,
    text: Callable[[RowT], str],
    meaning: str = "",
    *,
    widest: int = 0,
    dispensable: int = 0,
    role: Role = "plain",
    is_sortable: bool = True,
) -> Column[RowT]:
    return Column(
        title,
        width,
        lambda row, room: [Fragment(shorten(text(row), room), role)],
        meaning,
        sort_key=text if is_sortable else None,
        text=text,
        widest=widest,
        dispensable=dispensable,
    )


def device_column(device: Callable[[RowT], str]) -> Column[RowT]:
    return replace(
        name_column("device", 7, device, "Where it was measured.", role="muted"),
        is_telling=lambda rows: any(device(row) != "cpu" for row in rows),
    )


def figure_column(
    title: str,
    width: int,
    value: Callable[[RowT], Any],
    in_words: Callable[[Any], str],
    meaning: str = "",
    *,
    dispensable: int = 0,
    is_sortable: bool = True,
    is_optional: bool = False,
    is_default_sort: bool = False,
) -> Column[RowT]:
    """An optional one is left out while no row has a value."""

    def largest_first(row: RowT) -> tuple[bool, float]:
        figure = value(row)
        return figure is None, -(figure or 0)

    return Column(
        title,
        width,
        lambda row, _: [Fragment(in_words(value(row)))],
        meaning,
        sort_key=largest_first if is_sortable else None,
        is_default_sort=is_default_sort,
        align_right=True,
        dispensable=dispensable,
        is_telling=lambda rows: not is_optional or any(value(row) is not None for row in rows),
    )


class Layout(Generic[RowT]):
    """Widths depend only on the room there is, so columns never move as figures change."""

    def __init__(self, columns: Sequence[Column[RowT]], width: int, rows: Sequence[RowT]) -> None:
        self.columns = [each for each in columns if not each.is_telling or each.is_telling(rows)]
        while self._least_width() > width and any(each.dispensable for each in self.columns):
            self.columns.remove(max(reversed(self.columns), key=lambda each: each.dispensable))
        self.widths = [column.width for column in self.columns]
        self._share(width - self._least_width())

    def _least_width(self) -> int:
        return sum(column.width + GAP for column in self.columns) - GAP

    def _share(self, spare: int) -> None:
        """Gives each column a part of the spare room, in proportion to what more it could use."""
        wishes = [max(column.widest - column.width, 0) for column in self.columns]
        for index, wish in enumerate(wishes):
            granted = min(wish, max(spare, 0) * wish // (sum(wishes[index:]) or 1))
            self.widths[index] += granted
            spare -= granted

    def heading(self, sorted_by: Column[RowT] | None = None) -> Line:
        def title(column: Column[RowT]) -> Line:
            if column is not sorted_by:
                return [Fragment(column.title, "heading")]
            return [
                Fragment(f"▾{column.title}" if column.align_right else f"{column.title}▴", "accent")
            ]

        return self._join([title(column) for column in self.columns])

    def line(self, row: RowT) -> Line:
        pairs = zip(self.columns, self.widths, strict=True)
        return self._join([column.cell(row, width) for column, width in pairs])

    def _join(self, cells: list[Line]) -> Line:
        line: Line = []
        for cell, column, width in zip(cells, self.columns, self.widths, strict=True):
            line += [*fit(cell, width, align_right=column.align_right), Fragment(" " * GAP)]
        return line[:-1]
