"""The base of every widget: draws whole lines, and repaints only those that have changed."""

from collections.abc import Sequence
from itertools import groupby, zip_longest
from operator import itemgetter

from rich.segment import Segment
from textual.content import Content
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from liveprof.text.formatting import printable
from liveprof.tui.base_app import BaseApp
from liveprof.tui.view import EMPTY_VIEW, View
from liveprof.tui.widgets.text import Fragment, Line, fit

Meanings = Sequence[tuple[str, str]]  # A figure's label, and what it means.


class Canvas(Widget):
    ALLOW_SELECT = False
    figures: Meanings = ()

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.view = EMPTY_VIEW
        self._lines: list[Line] = []
        self._width = 0
        self._titles = ("", "")

    def draw(self, width: int, height: int) -> list[Line]:
        """Returns the lines to show. They are then cut or padded to the size of the widget."""
        return []

    def meanings(self) -> Meanings:
        """For the help page."""
        return self.figures

    @property
    def title(self) -> str:
        return self._titles[0]

    def set_titles(self, title: str, subtitle: str = "") -> None:
        """Writes plain text on the border. That repaints the widget, so a repeat is skipped."""
        if (title, subtitle) != self._titles:
            self._titles = title, subtitle
            self.border_title, self.border_subtitle = (Content(printable(t)) for t in self._titles)

    def show(self, view: View) -> None:
        self.view = view
        self.redraw()

    def redraw(self) -> None:
        width, height = self.size
        if not width or not height:
            return
        before, self._width = self._lines, width
        self._lines = [fit(line, width) for line in self.draw(width, height)[:height]]
        pairs = enumerate(zip_longest(before, self._lines))
        if changed := [Region(0, y, width, 1) for y, (old, new) in pairs if old != new]:
            self.refresh(*changed)

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        app = self.app
        assert isinstance(app, BaseApp)
        line = self._lines[y] if y < len(self._lines) else [Fragment(" " * self._width)]
        runs = groupby(line, itemgetter(1))
        segments = [
            Segment("".join([text for text, _ in run]), app.role_styles[role]) for role, run in runs
        ]
        return Strip(segments, self._width)
