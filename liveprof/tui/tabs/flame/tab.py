import re
from collections.abc import Mapping

from textual.app import ComposeResult

from liveprof.analysis.model.basics import Period
from liveprof.analysis.views import time_spec
from liveprof.errors import LiveprofError
from liveprof.tui.config.keys import KeyHint
from liveprof.tui.feeds.feed import Control, Feed, Program
from liveprof.tui.tabs.flame.chart import FlameChart
from liveprof.tui.tabs.flame.source_lines import SourceLines
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.widgets.prompt import Prompt

_BETWEEN_TIMES = re.compile(r"\s+to\s+|\s*\.\.\s*", re.IGNORECASE)
_WITH_A_DASH = re.compile(r"([@+]?[\d:.]+[a-z]{0,2})\s*[-–]\s*([@+]?[\d:.]+[a-z]{0,2})")


class FlameTab(Tab):
    label = "Flame"
    keys = (
        KeyHint(
            ["details"], "zoom", "Zoom to the block. So does a double click. - and esc go back."
        ),
        KeyHint(["pan-left", "pan-right"], "beside", "Go to the block on the left or right."),
        KeyHint(["filter"], "search", "Mark the blocks that have all the words that you type."),
        KeyHint(["flame-callers"], "callers", "Show who calls this function. Again, to stop."),
        KeyHint(["flame-threads"], "threads", "Show each worker and thread apart, or merged."),
        KeyHint(["flame-idle"], "idle", "Show the time in which threads were idle, or hide it."),
        KeyHint(["flame-detail"], "frames", "Show only your code, every frame, or no wrappers."),
        KeyHint(["flame-window"], "time", "Show any stretch of time, such as 1:00 to 1:30."),
        KeyHint(["period"], "period", "Switch between the last 10 seconds and all the time."),
        KeyHint(["baseline"], "baseline", "Show the change from this moment. Again, to stop."),
    )

    def __init__(self, feed: Feed, program: Program | None) -> None:
        super().__init__(feed, program)
        self._chart = FlameChart(SourceLines(feed))

    def compose(self) -> ComposeResult:
        yield self._chart

    def controls(self) -> Mapping[str, Control]:
        return {"flame-window": self._ask_for_window}

    def open_selection(self) -> None:
        self._chart.action_fit()

    def filter_prompt(self) -> Prompt:
        return Prompt(
            "search:", "enter keep · esc clear", self._chart.search_text, self._chart.search
        )

    def clear_filter(self) -> None:
        self._chart.go_back()

    def _ask_for_window(self) -> Prompt:
        return Prompt(
            "time:",
            "1:00 to 1:30, @13:21 to @13:25, -30s, or marks · esc cancel",
            on_accept=self._set_window,
        )

    def _set_window(self, text: str) -> None:
        if not text.strip():
            self._chart.window = None
            return
        whole = self.feed.whole()
        dashed = _WITH_A_DASH.fullmatch(text.strip())
        ends = dashed.groups() if dashed else _BETWEEN_TIMES.split(text.strip(), maxsplit=1)
        if len(ends) > 1 and ends[0].startswith("@") and ends[1][:1].isdigit():
            ends = (ends[0], f"@{ends[1]}")
        start, end, *_ = [*(time_spec.time_of(each, whole, int) for each in ends), whole.end]
        if start >= end:
            raise LiveprofError("The first time must come before the second, and before the end.")
        window = self.feed.stacks_between(start, end)
        if not any(each.metrics[Period.TOTAL].sampled for each in window.processes):
            raise LiveprofError("No stacks were sampled in that time. They come once a second.")
        self._chart.window = window
