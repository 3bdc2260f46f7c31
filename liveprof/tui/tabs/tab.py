from collections.abc import Sequence
from typing import Any, ClassVar

from textual.containers import Container

from liveprof.tui.feeds.feed import Key
from liveprof.tui.view import View
from liveprof.tui.widgets.canvas import Canvas
from liveprof.tui.widgets.scrolling import ScrollingCanvas
from liveprof.tui.widgets.table import Table


class Tab(Container):
    """Its layout is in `app.tcss`, where the table that was last chosen has the class `-chosen`."""

    label: ClassVar[str]
    keys: ClassVar[Sequence[Key]] = ()  # Its own.

    def is_wanted(self, view: View) -> bool:
        """A tab with nothing to show is not offered."""
        return True

    def fit_panels(self, view: View) -> None:
        """Hides the panels that have nothing to show."""

    def fit_table(self, id: str, rows: int) -> None:
        """As tall as this many rows need, up to its `max-height`. With none, it is hidden."""
        table = self.query_one(f"#{id}")
        table.display = rows > 0
        table.styles.height = rows + 3

    def show(self, view: View) -> None:
        self.fit_panels(view)
        for canvas in self.query(Canvas):
            canvas.show(view)

    @property
    def tables(self) -> list[Table[Any]]:
        return [table for table in self.query(Table) if table.styles.inline.display != "none"]

    @property
    def is_on_table(self) -> bool:
        return bool(self.tables)

    @property
    def chosen(self) -> Table[Any]:
        return next((table for table in self.tables if table.has_class("-chosen")), self.tables[0])

    def choose(self, chosen: Table[Any]) -> None:
        for table in self.tables:
            table.set_class(table is chosen, "-chosen")
        # At once, since keys that were typed ahead must go to it.
        self.screen.set_focus(chosen)

    def take_focus(self) -> None:
        if self.tables:
            self.choose(self.chosen)
        else:
            self.screen.set_focus(self.query(ScrollingCanvas).first())

    def choose_next(self, step: int) -> None:
        tables = self.tables
        self.choose(tables[(tables.index(self.chosen) + step) % len(tables)])
