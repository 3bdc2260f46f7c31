"""The base of every tab."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.containers import Container

from liveprof.tui.config.keys import KeyHint
from liveprof.tui.feeds.feed import Control, Feed, Outcome, Program
from liveprof.tui.view import View
from liveprof.tui.widgets.canvas import Canvas, Meanings
from liveprof.tui.widgets.page import TitledPage
from liveprof.tui.widgets.pager import Pager
from liveprof.tui.widgets.prompt import Prompt
from liveprof.tui.widgets.scrolling import ScrollingCanvas
from liveprof.tui.widgets.table import Table
from liveprof.tui.widgets.text import Line
from liveprof.tui.widgets.time_chart import TimeChart


class Tab(Container):
    """A subclass sets `label`, and yields its tables and charts from `compose`."""

    label: ClassVar[str]
    binding: ClassVar[str | None] = None  # The id of a key that opens it, besides any digit.
    keys: ClassVar[Sequence[KeyHint]] = ()  # Besides the keys that every tab has.
    # Without CSS, its panels share the room equally. The app has the class `-small` on a small
    # screen, and the table that was last chosen has `-chosen`.
    layout_css: ClassVar[str] = ""

    def __init__(self, feed: Feed, program: Program | None) -> None:
        super().__init__()
        self.feed, self.program = feed, program

    def controls(self) -> Mapping[str, Control]:
        """What its own keys do, by the id of their binding."""
        charts = self.query(TimeChart)

        def step_cursors(direction: int) -> None:
            for chart in charts:
                chart.step_cursor(direction)

        steps = {"cursor-left": partial(step_cursors, -1), "cursor-right": partial(step_cursors, 1)}
        return steps if charts else {}

    def key_hints(self) -> Sequence[KeyHint]:
        """Those of its own keys that do something now."""
        return self.keys

    def open_selection(self) -> Outcome:
        """Called for the enter key, and for a double click."""
        page = self.chosen.details() if self.is_on_table else None
        return TitledPage("Details", page) if page else None

    def filter_prompt(self) -> Prompt | None:
        if not self.is_on_table:
            return None
        table = self.chosen
        return Prompt("filter:", "enter keep · esc clear", table.filter_text, table.set_filter)

    def clear_filter(self) -> None:
        """Called for the escape key."""
        if self.is_on_table:
            self.chosen.set_filter("")

    def selected_worker(self) -> int | None:
        """The source that the key for one worker should show, instead of the next in turn."""
        return None

    def is_wanted(self, view: View) -> bool:
        """A tab with nothing to show is not offered."""
        return True

    def shows_a_finding(self, view: View) -> bool:
        return False

    def fit_panels(self, view: View) -> None:
        """Hides the panels that have nothing to show."""

    def fit_table(self, id: str, rows: int, *, has_border: bool = True) -> None:
        """Makes a table as tall as its rows, up to its `max-height`. Hides it if it has none."""
        table = self.query_one(f"#{id}")
        table.display = rows > 0
        table.styles.height = rows + (3 if has_border else 1)

    def show(self, view: View) -> None:
        self.fit_panels(view)
        for canvas in self.query(Canvas):
            canvas.show(view)

    @property
    def tables(self) -> list[Table[Any]]:
        return [each for each in self.panels if isinstance(each, Table)]

    @property
    def panels(self) -> list[Canvas]:
        return [each for each in self.query(Canvas) if each.styles.inline.display != "none"]

    @property
    def is_on_table(self) -> bool:
        return bool(self.tables)

    @property
    def chosen(self) -> Table[Any]:
        return next((table for table in self.tables if table.has_class("-chosen")), self.tables[0])

    def choose(self, chosen: Table[Any]) -> None:
        for table in self.tables:
            table.set_class(table is chosen, "-chosen")
        # `Widget.focus` acts later, and keys that were typed ahead would miss the table.
        self.screen.set_focus(chosen)

    def take_focus(self) -> None:
        if self.tables:
            self.choose(self.chosen)
        else:
            self.screen.set_focus(self.query(ScrollingCanvas).first())

    def choose_next(self, step: int) -> None:
        tables = self.tables
        self.choose(tables[(tables.index(self.chosen) + step) % len(tables)])


class PageTab(Tab):
    """A tab that is one page of text."""

    figures: ClassVar[Meanings] = ()  # For the help page.

    def page(self, view: View, width: int) -> list[Line]:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        pager = Pager(closing_hint="")
        pager.figures = self.figures
        pager.open(self.label, self.page)
        yield pager
