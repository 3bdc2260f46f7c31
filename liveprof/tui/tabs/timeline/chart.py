"""Captured calls across a time axis that can be zoomed, with a few rows for each thread."""

import bisect
from collections.abc import Iterator, Mapping
from typing import ClassVar, NamedTuple

from textual import events
from textual.binding import BindingType

from liveprof.analysis.views.idle_lanes import CAUSES
from liveprof.analysis.views.timeline import Row, Timeline, thread_of
from liveprof.text import formatting, times
from liveprof.tui.config import keys
from liveprof.tui.widgets import call_strip
from liveprof.tui.widgets.text import Fragment, Line, fit, shorten, spread, wrapped
from liveprof.tui.widgets.zooming import ZoomingCanvas

LABEL_WIDTH = 13
_HEADING_ROWS = 2


class _Lane(NamedTuple):
    timeline: Timeline
    inner_tid: int
    depth: int
    row: Row
    offset: int  # From the start of the first capture to the start of this lane's.
    idle_device: str | None = None  # If set, the row has this GPU's gaps.

    def name_of(self, op: int) -> str:
        return CAUSES[op].value if self.idle_device else self.timeline.names.op(op).name


class LaidOut(NamedTuple):
    timeline: Timeline
    idle_lanes: Mapping[str, Row]


def _lanes_of(timeline: Timeline, idle_lanes: Mapping[str, Row], offset: int) -> Iterator[_Lane]:
    """The GPUs come first, since a host's threads can take more rows than the screen has."""
    yield from (_Lane(timeline, 0, 0, row, offset, device) for device, row in idle_lanes.items())
    threads = timeline.threads
    for tid in sorted(
        threads, key=lambda tid: timeline.names.op(threads[tid][0].ops[0]).device == "cpu"
    ):
        yield from (_Lane(timeline, tid, *each, offset) for each in enumerate(threads[tid]))


class TimelineChart(ZoomingCanvas):
    finest_scale = 5.0
    label_width = LABEL_WIDTH
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.TIMELINE)
    figures = (
        (
            "block",
            "One call, with those that it makes below it. Calls too short to draw are shaded.",
        ),
        (
            "lanes",
            "One for each thread. With a GPU, one for each stream, and one for its idle gaps.",
        ),
        ("times", "From the start of the capture."),
    )

    def __init__(self) -> None:
        super().__init__()
        self.when_empty = ""
        self.set_timelines([])

    def set_timelines(self, timelines: list[LaidOut]) -> None:
        captures = [each.timeline.capture for each in timelines]
        starts = [row.time - row.capture.duration for row in captures]
        self._captures, self._origin = captures, min(starts, default=0)
        self._lanes = [
            lane
            for each, start in zip(timelines, starts, strict=True)
            for lane in _lanes_of(*each, start - self._origin)
        ]
        self._length = max([1, *(row.time - self._origin for row in captures)])
        self._start, self._extent = 0.0, float(self._length)  # All of it is in view.
        self._cursor = self._length / 2
        self._lane = self._top = 0
        self._drawn: tuple[object, list[Line]] = (None, [])

    def _chosen_call(self) -> int | None:
        """The index of the call at the cursor, or else of the nearest call in the cursor's cell."""
        lane, half = self._lanes[self._lane], self._scale / 2
        time = self._cursor - lane.offset
        after = bisect.bisect_right(lane.row.starts, time)
        near = [i for i in (after - 1, after) if i in lane.row.within(time - half, time + half)]
        return near[0] if near else None

    def draw(self, width: int, height: int) -> list[Line]:
        self._update_titles()
        if not self._lanes:
            return wrapped(
                "No call ended in it." if self._captures else self.when_empty, width, "muted"
            )
        room = max(height - _HEADING_ROWS - 1, 1)
        self._top = max(min(self._top, self._lane), self._lane - room + 1)
        lanes = self._lanes[self._top : self._top + room]
        state = (self._start, self._extent, self._cursor, self._lane, self._top, width, room)
        if state != self._drawn[0]:
            self._drawn = (state, list(map(self._strip, lanes)))
        margin = " " * LABEL_WIDTH
        return [
            [Fragment(margin + call_strip.axis(self._start, self._scale, self._columns), "muted")],
            [Fragment(margin + " " * self._cursor_column + "▼", "accent")],
            *(
                [*self._label(lane), *line]
                for lane, line in zip(lanes, self._drawn[1], strict=True)
            ),
            *([] for _ in range(room - len(lanes))),
            self._about_chosen(width),
        ]

    def _update_titles(self) -> None:
        title = "Timeline"
        if captures := self._captures:
            calls = formatting.counted(sum(row.capture.calls for row in captures), "call")
            since = times.moment(self._origin, self.view.snapshot.start)
            title += f" · {calls} in {formatting.duration(self._length)}, from {since}"
            title += " · cut short by the limit" * any(row.capture.is_full for row in captures)
        self.set_titles(title, "·░▒▓ calls too short to draw" if captures else "")

    def _thread_name(self, lane: _Lane) -> str:
        source, processes = lane.timeline.capture.source, self.view.processes
        process = next((each for each in processes if each.origin.source == source), None)
        name = thread_of(process, lane.inner_tid)[1] if process else f"thread {lane.inner_tid}"
        name = f"{lane.idle_device} idle" if lane.idle_device else name
        return f"{process.origin.pid} {name}" if process and len(self._captures) > 1 else name

    def _label(self, lane: _Lane) -> Line:
        is_chosen = lane is self._lanes[self._lane]
        is_named = not lane.depth or lane is self._lanes[self._top]
        name = shorten(self._thread_name(lane).replace("stream ", "s"), LABEL_WIDTH - 2) * is_named
        return [
            *fit([Fragment(name, "strong")], LABEL_WIDTH - 1),
            Fragment("▸" if is_chosen else " ", "accent"),
        ]

    def _strip(self, lane: _Lane) -> Line:
        chosen = self._chosen_call() if lane is self._lanes[self._lane] else None
        viewport = (self._start - lane.offset, self._scale, self._columns)
        return call_strip.strip(lane.row, lane.name_of, *viewport, chosen)

    def _about_chosen(self, width: int) -> Line:
        lane, index = self._lanes[self._lane], self._chosen_call()
        if index is None:
            return [
                Fragment(f"{self._thread_name(lane)}: no call in this row at the cursor.", "muted")
            ]
        start, end, op = lane.row[index]
        facts = f" {formatting.duration(end - start)}, from {(lane.offset + start) / 1e6:,.3f} ms"
        name = shorten(lane.name_of(op), width - len(facts))
        return spread([Fragment(name, "strong"), Fragment(facts)], [], width)

    def move(self, rows: int) -> None:
        self._lane = max(min(self._lane + rows, len(self._lanes) - 1), 0)

    def action_go_to_call(self, direction: int) -> None:
        if self._lanes:
            lane, index = self._lanes[self._lane], self._chosen_call()
            if index is None:
                index = bisect.bisect(lane.row.starts, self._cursor - lane.offset) - (direction > 0)
            self._centre_on(max(min(index + direction, len(lane.row.ops) - 1), 0), self._extent)

    def action_fit(self) -> None:
        if self._lanes and (index := self._chosen_call()) is not None:
            start, end, _ = self._lanes[self._lane].row[index]
            self._centre_on(index, max((end - start) * 1.25, self.finest_scale * self._columns))

    def _centre_on(self, index: int, extent: float) -> None:
        lane = self._lanes[self._lane]
        middle = lane.offset + (lane.row.starts[index] + lane.row.ends[index]) / 2
        self._set_visible_range(middle - extent / 2, extent, middle)

    def on_click(self, event: events.Click) -> None:
        if (y := self._move_cursor_to_mouse(event)) is not None:
            self.action_move(self._top + y - _HEADING_ROWS - self._lane)
            if event.chain == 2:
                self.action_fit()
