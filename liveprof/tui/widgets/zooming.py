from typing import ClassVar

from textual import events
from textual.binding import BindingType

from liveprof.tui.config import keys
from liveprof.tui.config.keys import KeyHint
from liveprof.tui.widgets.scrolling import ScrollingCanvas

ZOOM_KEYS = (
    KeyHint(
        ["zoom-in", "zoom-out"],
        "zoom",
        "Zoom in or out at the cursor. So does the wheel. 0 shows all.",
    ),
    KeyHint(["pan-left", "pan-right"], "pan", "Move left or right."),
)


class ZoomingCanvas(ScrollingCanvas):
    """Rows with labels, across an axis that can be zoomed and panned."""

    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.ZOOMING)

    finest_scale: ClassVar[float]  # Of one cell.
    label_width = 0
    _length = 1
    _start, _span = 0.0, 1.0  # What is in view.
    _cursor = 0.0

    @property
    def _columns(self) -> int:
        return max(self.size.width - self.label_width, 1)

    @property
    def _scale(self) -> float:
        return self._span / self._columns

    @property
    def _cursor_column(self) -> int:
        return min(int((self._cursor - self._start) / self._scale), self._columns - 1)

    def _look(self, start: float, span: float, cursor: float) -> None:
        self._span = min(max(span, self.finest_scale * self._columns), self._length)
        self._start = max(min(start, self._length - self._span), 0)
        self._cursor = max(min(cursor, self._start + self._span), self._start)
        self.redraw()

    def action_zoom(self, factor: float) -> None:
        span = max(self._span * factor, self.finest_scale * self._columns)
        before_cursor = (self._cursor - self._start) * span / self._span
        self._look(self._cursor - before_cursor, span, self._cursor)

    def action_pan(self, direction: int) -> None:
        cursor = self._cursor + direction * self._span / 8
        self._look(cursor - self._span / 2, self._span, cursor)

    def _point(self, event: events.MouseEvent) -> int | None:
        """Moves the cursor to the mouse. Returns the row of the screen that it is in."""
        offset = event.get_content_offset(self)
        if offset and offset.x >= self.label_width:
            self._cursor = self._start + (offset.x - self.label_width + 0.5) * self._scale
        return offset.y if offset else None

    def turn_wheel(self, event: events.MouseEvent, direction: int) -> None:
        self._point(event)
        self.action_zoom(1.5**direction)
