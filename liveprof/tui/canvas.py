"""The base of every widget: draws whole lines, and sends the terminal only what has changed."""

import typing
from itertools import takewhile, zip_longest

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from liveprof.tui.text import Line, Role, fit
from liveprof.tui.view import EMPTY_VIEW, View

_NO_LINE: Line = []
ROLES: tuple[Role, ...] = typing.get_args(Role)


class Canvas(Widget):
    COMPONENT_CLASSES: typing.ClassVar[set[str]] = {f"canvas--{role}" for role in ROLES}
    ALLOW_SELECT = False

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.view = EMPTY_VIEW
        self._lines: list[Line] = []
        self._role_styles: dict[Role, Style] = {}

    def draw(self, width: int, height: int) -> list[Line]:
        """Lines need not fit, and need not be as many as there is room for."""
        return []

    def show(self, view: View) -> None:
        self.view = view
        self.redraw()

    def redraw(self) -> None:
        width, height = self.size
        if not width or not height:
            return
        before = self._lines
        self._lines = [fit(line, width) for line in self.draw(width, height)[:height]]
        for y, (old, new) in enumerate(zip_longest(before, self._lines, fillvalue=_NO_LINE)):
            if old != new:
                left, right = _unchanged_cells(old, new), _unchanged_cells_at_end(old, new)
                if left + right < width:
                    self.refresh(Region(left, y, width - left - right, 1))

    def on_resize(self) -> None:
        self.redraw()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._role_styles = {}

    def render_line(self, y: int) -> Strip:
        if not self._role_styles:
            self._role_styles = {
                role: self.get_component_rich_style(f"canvas--{role}") for role in ROLES
            }
        line = self._lines[y] if y < len(self._lines) else []
        strip = Strip([Segment(span.text, self._role_styles[span.role]) for span in line])
        return strip.adjust_cell_length(self.size.width, self.rich_style).simplify()


def _unchanged_cells(old: Line, new: Line) -> int:
    cells = 0
    for was, now in zip(old, new, strict=False):
        if was != now:
            pairs = zip(was.text, now.text if was.role == now.role else "", strict=False)
            same = "".join(pair[0] for pair in takewhile(lambda pair: pair[0] == pair[1], pairs))
            # Less one, in case a combining character follows.
            return max(cells + cell_len(same) - (not same.isascii()), 0)
        cells += cell_len(now.text)
    return cells


def _unchanged_cells_at_end(old: Line, new: Line) -> int:
    def mirrored(line: Line) -> Line:
        return [span._replace(text=span.text[::-1]) for span in reversed(line)]

    return _unchanged_cells(mirrored(old), mirrored(new))
