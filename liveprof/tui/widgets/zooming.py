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
    KeyHint(["pan-left", "pan-right"], "pan", "Move left or right. Or drag."),
)


class ZoomingCanvas(ScrollingCanvas):
    """Rows with labels, across an axis that can be zoomed and panned."""

    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.ZOOMING)

    finest_scale: ClassVar[float]  # The least time that one cell may cover.
    label_width = 0
    _length = 1
    _start, _extent = 0.0, 1.0  # The part of the axis that is in view.
    _cursor = 0.0

    @property
    def _columns(self) -> int:
        return max(self.size.width - self.label_width, 1)

    @property
    def _scale(self) -> float:
        return self._extent / self._columns

    @property
    def _cursor_column(self) -> int:
        return min(int((self._cursor - self._start) / self._scale), self._columns - 1)

    def _time_in_column(self, column: int) -> float:
        return self._start + (column + 0.5) * self._scale

    def _set_visible_range(self, start: float, extent: float, cursor: float) -> None:
        self._extent = min(max(extent, self.finest_scale * self._columns), self._length)
        self._start = max(min(start, self._length - self._extent), 0)
        self._cursor = max(min(cursor, self._start + self._extent), self._start)
        self.redraw()

    def action_zoom(self, factor: float) -> None:
        extent = max(self._extent * factor, self.finest_scale * self._columns)
        before_cursor = (self._cursor - self._start) * extent / self._extent
        self._set_visible_range(self._cursor - before_cursor, extent, self._cursor)

    def action_pan(self, direction: int) -> None:
        cursor = self._cursor + direction * self._extent / 8
        self._set_visible_range(cursor - self._extent / 2, self._extent, cursor)

    def _move_cursor_to_mouse(self, event: events.MouseEvent) -> int | None:
        """Moves the cursor to the mouse. Returns the row of the screen that it is in."""
        offset = event.get_content_offset(self)
        if offset and offset.x >= self.label_width:
            self._cursor = self._time_in_column(offset.x - self.label_width)
        return offset.y if offset else None

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button and event.delta_x:
            shift = -event.delta_x * self._scale
            self._set_visible_range(self._start + shift, self._extent, self._cursor + shift)

    def turn_wheel(self, event: events.MouseEvent, direction: int) -> None:
        self._move_cursor_to_mouse(event)
        self.action_zoom(1.5**direction)
