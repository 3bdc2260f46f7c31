"""The base of charts over time: it adds a time axis, and a cursor that reads off one column."""

import bisect
from collections.abc import Callable, Sequence

from textual import events

from liveprof.text import times
from liveprof.tui.config.keys import KeyHint
from liveprof.tui.widgets.canvas import Canvas
from liveprof.tui.widgets.text import Fragment, Line

LEAST_HEIGHT = 3  # A lower chart has no room for an axis.
CURSOR_KEYS = KeyHint(
    ["cursor-left", "cursor-right"],
    "cursor",
    "Move the chart's cursor, or click. It ends at the right.",
)


class TimeChart(Canvas):
    def __init__(self) -> None:
        super().__init__()
        self.cursor: int | None = None  # A time.
        self._times: Sequence[int] = ()  # Of the columns, which end at the right edge.

    @property
    def _column(self) -> int:
        """That of the cursor, or one past the last if there is none."""
        if self.cursor is None:
            return len(self._times)
        return min(bisect.bisect_left(self._times, self.cursor), len(self._times) - 1)

    def step_cursor(self, direction: int) -> None:
        self._put_cursor_in(max(self._column + direction, 0))

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            self._put_cursor_in(offset.x - self.size.width + len(self._times))

    def _put_cursor_in(self, column: int) -> None:
        self.cursor = self._times[column] if 0 <= column < len(self._times) else None
        self.redraw()

    def axis(self, column_times: Sequence[int], width: int, reading: Callable[[int], str]) -> Line:
        """The line beneath the chart. `reading` says what a column shows."""
        self._times = column_times
        if not column_times:
            return []
        start, left = self.view.whole.start, width - len(column_times)
        if self.cursor is not None:
            column = self._column
            text, x = (
                f"{times.clock(column_times[column], start)} · {reading(column)}",
                left + column,
            )
            if x > len(text):
                return [Fragment(f"{text} ▲".rjust(x + 1), "strong")]
            return [Fragment(f"{' ' * x}▲ {text}", "strong")]
        last = times.clock(column_times[-1], start)
        labels, room = "", len(column_times) - 2 * len(last) - 1
        for column in range(0, max(room, 0), 2 * len(last) + 6):
            labels = labels.ljust(column) + "╵" + times.clock(column_times[column], start)
        return [
            Fragment(
                (" " * left + labels).ljust(width - len(last))[: width - len(last)] + last, "muted"
            )
        ]
