import threading
from collections.abc import Mapping, Sequence

from textual.app import ComposeResult

from liveprof import faults
from liveprof.analysis.model.snapshot import CaptureRow
from liveprof.analysis.views.idle_lanes import idle_lanes
from liveprof.analysis.views.timeline import Timeline
from liveprof.tui.config.keys import KeyHint
from liveprof.tui.feeds.feed import Feed, Program
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.tabs.timeline.chart import LaidOut, TimelineChart
from liveprof.tui.view import View
from liveprof.tui.widgets.zooming import ZOOM_KEYS


class TimelineTab(Tab):
    label = "Timeline"
    keys = (
        *ZOOM_KEYS,
        KeyHint(
            ["call-before", "call-after"], "call", "Go to the call before or after, in this row."
        ),
        KeyHint(["zoom-fit"], "fit", "Zoom to the call under the cursor."),
    )

    def __init__(self, feed: Feed, program: Program | None) -> None:
        super().__init__(feed, program)
        self._chart = TimelineChart()
        self._known: list[tuple[CaptureRow, int]] = []  # With the collections seen in each.
        self._loading: threading.Thread | None = None
        self._loaded: list[LaidOut] | None = None

    def compose(self) -> ComposeResult:
        yield self._chart

    def show(self, view: View) -> None:
        captures = [c for c in self.feed.captures(view.whole) if view.worker in (None, c.source)]
        wanted = _nearest(captures, view.snapshot.end)
        collections = {each.origin.source: each.gap_collections for each in view.processes}
        # The sampler tells of a collection up to 2 seconds after the capture has ended.
        known = [(c, _count_within(c, collections.get(c.source, ()))) for c in wanted]
        if known != self._known and not (self._loading and self._loading.is_alive()):
            # Half a million calls take seconds to lay out.
            self._known = known
            self._loading = faults.start_thread("timeline", self._load, wanted, collections)
            self._loading.join(0.05)
        if (loaded := self._loaded) is not None:
            self._loaded = None
            self._chart.set_timelines(loaded)
        self._chart.when_empty = "Laying out the calls…" if wanted else self.feed.no_capture
        super().show(view)

    def _load(self, captures: list[CaptureRow], collections: Mapping[int, Sequence[int]]) -> None:
        timelines = (Timeline(each, self.feed.calls_of(each)) for each in captures)
        self._loaded = [
            LaidOut(each, idle_lanes(each, collections.get(each.capture.source, ())))
            for each in timelines
        ]


def _count_within(row: CaptureRow, times: Sequence[int]) -> int:
    return sum(row.time - row.capture.duration <= time <= row.time for time in times)


def _nearest(captures: list[CaptureRow], now: int) -> list[CaptureRow]:
    """The capture nearest to `now`, with those that other processes made at the same time."""

    def distance(row: CaptureRow, time: int) -> int:
        return max(row.time - row.capture.duration - time, time - row.time, 0)

    best = min(captures, key=lambda row: distance(row, now), default=None)
    if best is None:
        return []
    middle = best.time - best.capture.duration // 2
    together = {
        row.source: row for row in captures if distance(row, middle) <= best.capture.duration // 2
    }
    return sorted((together | {best.source: best}).values(), key=lambda row: row.source)
