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
    sort_key: Callable[[RowT], Any] | None = None  # Rows are sorted by it in ascending order.
    text: Callable[[RowT], str] | None = None  # The text that a filter searches.
    is_default_sort: bool = False
    align_right: bool = False
    max_width: int = 0  # The column grows into spare room, up to this width.
    # If room is short, the highest is dropped first. A column with 0 always stays.
    drop_order: int = 0
    # If this returns False for the rows, the column is hidden.
    is_useful: Callable[[Sequence[RowT]], bool] | None = None


def name_column(
    title: str,
    width: int,
    text: Callable[[RowT], str],
    meaning: str = "",
    *,
    max_width: int = 0,
    drop_order: int = 0,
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
        max_width=max_width,
        drop_order=drop_order,
    )


def device_column(device: Callable[[RowT], str]) -> Column[RowT]:
    return replace(
        name_column("device", 7, device, "Where it was measured.", role="muted"),
        is_useful=lambda rows: any(device(row) != "cpu" for row in rows),
    )


def metric_column(
    title: str,
    width: int,
    value: Callable[[RowT], Any],
    format_value: Callable[[Any], str],
    meaning: str = "",
    *,
    drop_order: int = 0,
    is_sortable: bool = True,
    is_optional: bool = False,
    is_default_sort: bool = False,
) -> Column[RowT]:
    """A right-aligned number. An optional column is hidden while no row has a value."""

    def largest_first(row: RowT) -> tuple[bool, float]:
        number = value(row)
        return number is None, -(number or 0)

    return Column(
        title,
        width,
        lambda row, _: [Fragment(format_value(value(row)))],
        meaning,
        sort_key=largest_first if is_sortable else None,
        is_default_sort=is_default_sort,
        align_right=True,
        drop_order=drop_order,
        is_useful=lambda rows: not is_optional or any(value(row) is not None for row in rows),
    )


class ColumnLayout(Generic[RowT]):
    """Widths depend only on the available room, so columns never move as values change."""

    def __init__(self, columns: Sequence[Column[RowT]], width: int, rows: Sequence[RowT]) -> None:
        self.columns = [each for each in columns if not each.is_useful or each.is_useful(rows)]
        while self._least_width() > width and any(each.drop_order for each in self.columns):
            self.columns.remove(max(reversed(self.columns), key=lambda each: each.drop_order))
        self.widths = [column.width for column in self.columns]
        self._share(width - self._least_width())

    def _least_width(self) -> int:
        return sum(column.width + GAP for column in self.columns) - GAP

    def _share(self, spare: int) -> None:
        """Shares out the spare room, in proportion to how much more each column could use."""
        growths = [max(column.max_width - column.width, 0) for column in self.columns]
        for index, growth in enumerate(growths):
            granted = min(growth, max(spare, 0) * growth // (sum(growths[index:]) or 1))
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
