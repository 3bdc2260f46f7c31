from textual.app import ComposeResult

from liveprof.text import formatting
from liveprof.tui.tabs.spans import tables
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.view import View
from liveprof.tui.widgets import charts
from liveprof.tui.widgets.canvas import Canvas
from liveprof.tui.widgets.table import Table
from liveprof.tui.widgets.text import Line, wrapped
from liveprof.tui.widgets.time_chart import CURSOR_KEYS, TimeChart

_NO_TAIL = "This needs 10 calls, and some that take a millisecond or more."


class LatencyChart(TimeChart):
    """The latency over time of the row under the cursor."""

    figures = (
        ("height", "The mean time of the calls that ended then, for the row under the cursor."),
    )

    def draw(self, width: int, height: int) -> list[Line]:
        span = self.query_ancestor(SpansTab).chosen.current
        self.set_titles(f"Mean latency over time · {span.times.name}" if span else "")
        if not span:
            return []
        room = max(width - tables.AXIS_WIDTH, 1)
        values = charts.downsampled(span.history, room)
        times = charts.downsampled_times(span.history.times, room)
        axis = self.axis(times, width, lambda x: formatting.duration(values[x]))
        return [*tables.latency_chart(span, width, height - 1), axis]


class TailPanel(Canvas):
    """What was different in the slowest calls of the row under the cursor."""

    figures = (
        (
            "slowest",
            "Those that take twice the median, but at least 1% and at most 10% of all calls.",
        ),
        ("shares", "Where those calls spent their time, by the stack samples."),
    )

    def draw(self, width: int, height: int) -> list[Line]:
        span = self.query_ancestor(SpansTab).chosen.current
        self.set_titles(f"Slow calls · {span.times.name}" if span else "")
        lines = tables.tail_lines(span and tables.tail_of(span, self.view), width)
        return lines[1:] or wrapped(_NO_TAIL, width, "muted")


class SpansTab(Tab):
    label = "Spans"
    keys = (CURSOR_KEYS,)
    layout_css = "TailPanel { max-height: 10; }"

    def fit_panels(self, view: View) -> None:
        self.query_one(TailPanel).display = any(view.metrics(p).sampled for p in view.processes)

    def is_wanted(self, view: View) -> bool:
        return any(each.spans for process in view.processes for each in process.metrics.values())

    def compose(self) -> ComposeResult:
        yield Table(tables.SPANS, id="spans")
        yield TailPanel()
        yield LatencyChart()
