"""The top 2 lines: the process, the tabs and the state of the run."""

from collections.abc import Mapping

from textual import events
from textual.message import Message

from liveprof.analysis.model.basics import sum_known
from liveprof.text import formatting, times
from liveprof.tui.config import keys
from liveprof.tui.feeds.feed import Feed
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.tabs.tab_set import TabSet
from liveprof.tui.widgets.canvas import Canvas
from liveprof.tui.widgets.text import (
    Fragment,
    Line,
    shorten,
    spread,
    width_of,
    without_folders,
)

LEAST_COMMAND_WIDTH = 16


class Header(Canvas):
    class TabClicked(Message):
        def __init__(self, index: int) -> None:
            super().__init__()
            self.index = index

    def __init__(self, tabs: TabSet, feed: Feed, keymap: Mapping[str, str]) -> None:
        super().__init__()
        self._tabs, self._feed, self._keymap = tabs, feed, keymap

    @property
    def _labels(self) -> list[str]:
        labels = [
            f" {' '.join(filter(None, [self._key_of(number, tab), tab.label]))} "
            for number, tab in enumerate(self._tabs.offered, start=1)
        ]
        for length in (None, 12, 8, 7, 6, 5, 3):  # Inactive labels are cut until all fit.
            fitted = [
                each
                if length is None
                else f"{each[1 : None if index == self._tabs.active_index else length].rstrip()} "
                for index, each in enumerate(labels)
            ]
            if len("".join(fitted)) <= self.size.width:
                break
        return fitted

    def _key_of(self, number: int, tab: Tab) -> str:
        """Only a digit is a key, so later tabs have one of their own, or none."""
        if number < 10:
            return str(number)
        return keys.shown_key(tab.binding, self._keymap) if tab.binding else ""

    def draw(self, width: int, height: int) -> list[Line]:
        status = self._status()
        tabs = [
            Fragment(label, "selected" if index == self._tabs.active_index else "muted")
            for index, label in enumerate(self._labels)
        ]
        name = [Fragment(" liveprof  ", "accent")]
        if width_of([*tabs, *status]) <= width:
            return [
                [*name, *self._identity(width - width_of(name) - 1)],
                spread(tabs, status, width),
            ]
        status = status if width_of([*name, *status]) <= width else []
        identity = self._identity(width - width_of([*name, *status]))
        return [spread([*name, *identity], status, width), tabs]

    def _identity(self, room: int) -> Line:
        processes = self.view.processes
        if not processes:
            return []
        pids = list(dict.fromkeys(str(process.origin.pid) for process in processes))
        which = f"pid {', '.join(pids)}" if len(pids) < 3 else f"{len(pids)} processes"
        if self.view.worker is not None and len(self.view.whole.processes) > len(processes):
            label = self.view.whole.labels[self.view.worker]
            which = f"only {which}" if label == which else f"only {label} {which}"
        engines = [engine for each in processes for engine in each.engines]
        # Where room is short, the engines' versions go first.
        for named in (engines, [each._replace(version=None) for each in engines]):
            titles = dict.fromkeys(map(formatting.engine, named))
            about = " · ".join(["", *[which] * (pids != ["0"]), *titles])
            if len(about) + LEAST_COMMAND_WIDTH <= room:
                break
        first = [p for p in processes if str(p.origin.pid) == pids[0]][-1]
        command, notebook = first.definition.command, first.definition.notebook
        if notebook:
            command = formatting.kernel_of_notebook(notebook, first.time - first.definition.started)
        elif len(command) + len(about) > room:
            command = without_folders(command)
        return [
            Fragment(shorten(command, max(room - len(about), LEAST_COMMAND_WIDTH)), "strong"),
            Fragment(about, "muted"),
        ]

    def _status(self) -> Line:
        snapshot = self.view.snapshot
        if snapshot.clock.is_virtual:
            time = formatting.time_on(snapshot.clock.unit, snapshot.clock.now)
        else:
            time = times.elapsed(self._feed.elapsed() or snapshot.end - snapshot.start)
        parts = [*self._feed.status(), Fragment(time)]
        if baseline := self.view.baseline:
            parts.insert(0, Fragment(f"base {times.offset(baseline.end - baseline.start)}", "warn"))
        rate = sum_known(self.view.metrics(each).token_rate for each in snapshot.processes)
        if rate is not None:
            parts.insert(0, Fragment(f"{formatting.number(rate)} tokens/s", "strong"))
        if self.view.rows(lambda metrics: metrics.ops) and not snapshot.clock.is_virtual:
            metrics = list(map(self.view.metrics, snapshot.processes))
            present = map(self.view.metrics, self.view.present)
            if cost := max((each.cost or 0 for each in present if each.ops), default=0):
                parts.append(Fragment(f"cost {max(cost, 0.001):.1%}", "muted"))
            flaws = ["~ sampled"] * any(each.is_sampled for each in metrics)
            flaws += ["gaps"] * any(each.unhooked for each in metrics)
            parts.append(
                Fragment(", ".join(flaws), "warn") if flaws else Fragment("exact", "muted")
            )
        return [fragment for part in parts for fragment in (Fragment(" "), part, Fragment(" "))]

    def on_click(self, event: events.Click) -> None:
        edge = 0
        for index, label in enumerate(self._labels):
            if event.y == 1 and edge <= event.x < edge + len(label):
                self.post_message(self.TabClicked(index))
            edge += len(label)
