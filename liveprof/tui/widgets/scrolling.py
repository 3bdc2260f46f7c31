from typing import ClassVar

from textual import events
from textual.binding import BindingType

from liveprof.tui.config import keys
from liveprof.tui.widgets.canvas import Canvas

_WHEEL_ROWS = 3


class ScrollingCanvas(Canvas, can_focus=True):
    """Gives arrows, vi keys and the wheel one meaning everywhere."""

    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.SCROLLING)

    def move(self, rows: int) -> None:
        """Moves by this many rows, or up to the first or last one. `draw` shows the result."""

    def action_move(self, rows: int) -> None:
        self.move(rows)
        self.redraw()

    def action_move_page(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height - 2, 1))

    def turn_wheel(self, event: events.MouseEvent, direction: int) -> None:
        self.action_move(direction * _WHEEL_ROWS)

    def on_mouse_scroll_down(self, event: events.MouseEvent) -> None:
        self.turn_wheel(event, 1)

    def on_mouse_scroll_up(self, event: events.MouseEvent) -> None:
        self.turn_wheel(event, -1)
