"""A table that can be scrolled, sorted and filtered while its rows keep changing."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from textual import events
from textual.message import Message

from liveprof.analysis.model.basics import Origin
from liveprof.tui.view import View
from liveprof.tui.widgets.baseline import Change
from liveprof.tui.widgets.canvas import Meanings
from liveprof.tui.widgets.columns import Column, ColumnLayout
from liveprof.tui.widgets.page import Page
from liveprof.tui.widgets.scrolling import ScrollingCanvas
from liveprof.tui.widgets.text import Fragment, Line, fit, wrapped

RowT = TypeVar("RowT")
_GONE = "No longer listed. This is how it was last seen."


@dataclass(frozen=True)
class TableSpec(Generic[RowT]):
    title: Callable[[View], str]
    rows: Callable[[View], Sequence[RowT]]
    columns: Sequence[Column[RowT]]
    origin: Callable[[RowT], Origin]
    identity: Callable[[RowT], Hashable]  # It tells a row from the others of its process.
    details: Callable[[RowT, View, int], list[Line]]
    when_empty: Callable[[View], str]
    legend: str = ""
    change: Change[RowT] | None = None  # The value that is compared with a baseline.
    # Whether to add a column of workers when several processes are shown.
    has_worker_column: bool = True


class Table(ScrollingCanvas, Generic[RowT]):
    class Opened(Message):
        """A row was double-clicked."""

    def __init__(self, spec: TableSpec[RowT], *, id: str) -> None:
        super().__init__(id=id)
        self.spec = spec
        self.filter_text = ""
        self._sorted_by = next((c for c in spec.columns if c.is_default_sort), None)
        self._rows: list[RowT] = []
        self._all_rows: Sequence[RowT] = ()
        self._cursor = 0
        self._top = 0
        # Once the user has picked a row, the cursor stays on it as the order changes.
        self._picked: Hashable | None = None
        self._worker_column: Column[RowT] = Column(
            "worker",
            6,
            self._worker_cell,
            "Its label, or its pid.",
            text=self._worker_of,
            max_width=12,
        )

    @property
    def current(self) -> RowT | None:
        self._arrange()  # The table may not have been drawn since the view changed.
        return self._rows[self._cursor] if self._rows else None

    @property
    def title(self) -> str:
        return self.spec.title(self.view)

    def meanings(self) -> Meanings:
        columns = [
            (each.title.strip()[:11], each.meaning) for each in self._columns if each.meaning
        ]
        change = self.view.baseline and self.spec.change
        return [*columns, ("change", change.meaning)] if change else columns

    def _worker_of(self, row: RowT) -> str:
        return self.view.whole.labels[self.spec.origin(row).source].removeprefix("pid ")

    def _worker_cell(self, row: RowT, room: int) -> Line:
        """Shortens the worker's role and keeps its number, which tells it from the others."""
        kind, space, number = self._worker_of(row).rpartition(" ")
        return [Fragment(kind[: max(room - len(number) - 1, 1)] + space + number, "muted")]

    def _key(self, row: RowT) -> Hashable:
        return self.spec.origin(row), self.spec.identity(row)

    @property
    def _columns(self) -> list[Column[RowT]]:
        leading = [self._worker_column] * (
            len(self.view.processes) > 1 and self.spec.has_worker_column
        )
        return [*leading, *self.spec.columns]

    def _layout(self, width: int) -> ColumnLayout[RowT]:
        columns = self._columns
        if self.spec.change and self.view.baseline:
            rows = self.spec.rows(replace(self.view, whole=self.view.baseline))
            earlier = {self._key(row): row for row in rows}
            columns.append(self.spec.change.column(lambda row: earlier.get(self._key(row))))
        return ColumnLayout(columns, width, self._all_rows)

    def _matches(self, row: RowT) -> bool:
        text = " ".join(column.text(row) for column in self._columns if column.text).casefold()
        return all(word in text for word in self.filter_text.casefold().split())

    def _arrange(self) -> None:
        rows = self._all_rows = self.spec.rows(self.view)
        self._rows = [row for row in rows if self._matches(row)] if self.filter_text else list(rows)
        if self._sorted_by and self._sorted_by.sort_key:
            self._rows.sort(key=self._sorted_by.sort_key)
        if self._picked is not None:
            indexes = (i for i, row in enumerate(self._rows) if self._key(row) == self._picked)
            self._cursor = next(indexes, self._cursor)
        self._cursor = max(min(self._cursor, len(self._rows) - 1), 0)

    def draw(self, width: int, height: int) -> list[Line]:
        self._arrange()
        room = max(height - 1, 1)
        self._top = min(self._top, self._cursor, max(len(self._rows) - room, 0))
        self._top = max(self._top, self._cursor - room + 1)
        self._update_titles()
        if not self._rows:
            reason = "Nothing matches the filter." if self.filter_text else None
            return wrapped(reason or self.spec.when_empty(self.view), width, "muted")

        layout = self._layout(width)
        lines = [layout.line(row) for row in self._rows[self._top : self._top + room]]
        if self.has_focus:
            selected = fit(lines[self._cursor - self._top], width)
            lines[self._cursor - self._top] = [
                Fragment(fragment.text, "selected") for fragment in selected
            ]
        return [layout.heading(self._sorted_by), *lines]

    def _update_titles(self) -> None:
        notes = [f"filter: {self.filter_text}"] if self.filter_text else []
        if self.has_focus and self._picked is not None and self._rows:
            notes.append(f"{self._cursor + 1} of {len(self._rows)}")
        self.set_titles(self.title, " · ".join(notes) or self.spec.legend)

    def set_filter(self, text: str) -> None:
        self.filter_text = text.strip()
        self.action_move(-self._cursor)

    def move(self, rows: int) -> None:
        self._cursor = max(min(self._cursor + rows, len(self._rows) - 1), 0)
        self._picked = self._key(self._rows[self._cursor]) if self._cursor else None

    def sort_by_next(self, step: int) -> None:
        sortable = [column for column in self._layout(self.size.width).columns if column.sort_key]
        if sortable:
            index = sortable.index(self._sorted_by) + step if self._sorted_by in sortable else 0
            self._sorted_by = sortable[index % len(sortable)]
            self.redraw()

    def details(self) -> Page | None:
        """A page that follows the row under the cursor. If the row goes, its last state stays."""
        self._arrange()
        if not self._rows:
            return None
        row, seen_in = self._rows[self._cursor], self.view
        key = self._key(row)

        def page(view: View, width: int) -> list[Line]:
            nonlocal row, seen_in
            matching = [each for each in self.spec.rows(view) if self._key(each) == key]
            if matching:
                row, seen_in = matching[0], view
            lines = self.spec.details(row, seen_in, width)
            return lines if matching else [[Fragment(_GONE, "warn")], *lines]

        return page

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and offset.y:
            self.action_move(self._top + offset.y - 1 - self._cursor)
            if event.chain == 2:
                self.post_message(self.Opened())
