"""What stands around every tab: the header, the notices, and the line of keys."""

import time
from collections.abc import Mapping, Sequence

from textual import events
from textual.geometry import Size
from textual.message import Message

from liveprof.analysis.model import phrases
from liveprof.analysis.model.snapshot import sum_known
from liveprof.text import formatting
from liveprof.tui.config.keys import as_mapped
from liveprof.tui.feeds.feed import Key
from liveprof.tui.widgets.canvas import Canvas
from liveprof.tui.widgets.prompt import Prompt
from liveprof.tui.widgets.text import (
    Fragment,
    Line,
    Role,
    shorten,
    spread,
    width_of,
    without_folders,
    wrapped,
)

MAX_NOTICE_LINES = 6
MESSAGE_SECONDS = 4.0


class Header(Canvas):
    class TabClicked(Message):
        def __init__(self, index: int) -> None:
            super().__init__()
            self.index = index

    def __init__(self) -> None:
        super().__init__()
        self.tabs: Sequence[str] = ()
        self.active = 0
        self.status: Line = []
        self.elapsed: int | None = None  # If it is not that of the snapshot.

    @property
    def _labels(self) -> list[str]:
        labels = [f" {number} {label} " for number, label in enumerate(self.tabs, start=1)]
        for length in (None, 12, 8, 7, 6, 5, 3):  # Then the others lose their ends.
            fitted = [
                each
                if length is None
                else f"{each[1 : None if index == self.active else length].rstrip()} "
                for index, each in enumerate(labels)
            ]
            if len("".join(fitted)) <= self.size.width:
                break
        return fitted

    def draw(self, width: int, height: int) -> list[Line]:
        status = self._status()
        tabs = [
            Fragment(label, "selected" if index == self.active else "muted")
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
        engines = dict.fromkeys(formatting.engine(each) for p in processes for each in p.engines)
        which = f"pid {', '.join(pids)}" if len(pids) < 4 else f"{len(pids)} processes"
        if self.view.worker is not None and len(self.view.whole.processes) > len(processes):
            label = self.view.whole.labels[self.view.worker]
            which = f"only {which}" if label == which else f"only {label} {which}"
        about = " · ".join(["", *[which] * (pids != ["0"]), *engines])
        command = [p for p in processes if str(p.origin.pid) == pids[0]][-1].definition.command
        if len(command) + len(about) > room:
            command = without_folders(command)
        return [
            Fragment(shorten(command, max(room - len(about), 16)), "strong"),
            Fragment(about, "muted"),
        ]

    def _status(self) -> Line:
        snapshot = self.view.snapshot
        if snapshot.clock.is_virtual:
            time = formatting.time_on(snapshot.clock.unit, snapshot.clock.now)
        else:
            time = formatting.clock_time(self.elapsed or snapshot.end - snapshot.start)
        parts = [*self.status, Fragment(time)]
        if baseline := self.view.baseline:
            parts.insert(
                0, Fragment(f"base {formatting.clock_time(baseline.end - baseline.start)}", "warn")
            )
        rate = sum_known(self.view.metrics(each).token_rate for each in snapshot.processes)
        if rate is not None:
            parts.insert(0, Fragment(f"{formatting.number(rate)} tokens/s", "strong"))
        if self.view.rows(lambda metrics: metrics.ops) and not snapshot.clock.is_virtual:
            metrics = list(map(self.view.metrics, snapshot.processes))
            if cost := max((each.cost or 0 for each in metrics if each.ops), default=0):
                parts.append(Fragment(f"cost {max(cost, 0.001):.1%}", "muted"))
            flaws = ["~ sampled"] * any(each.is_sampled for each in metrics)
            flaws += ["gaps"] * any(each.unhooked for each in metrics)
            parts.append(
                Fragment(", ".join(flaws), "warn") if flaws else Fragment("exact", "muted")
            )
        return [span for part in parts for span in (Fragment(" "), part, Fragment(" "))]

    def on_click(self, event: events.Click) -> None:
        edge = 0
        for index, label in enumerate(self._labels):
            if event.y == 1 and edge <= event.x < edge + len(label):
                self.post_message(self.TabClicked(index))
            edge += len(label)


class Notices(Canvas):
    """Takes only the lines that it needs. The help page has every notice in full."""

    def __init__(self) -> None:
        super().__init__()
        self.failures: Sequence[str] = ()
        self._shown: list[tuple[str, Role]] = []

    def messages(self) -> list[tuple[str, Role]]:
        said: list[tuple[str, Role]] = [(failure, "bad") for failure in self.failures]
        processes = self.view.processes
        has_all_ended = all(process.ending for process in processes)
        workers_by_caveat: dict[str, list[str]] = {}
        for process in processes:
            # Workers come and go. Of many, only the end of the whole is news.
            is_the_end = has_all_ended and process.origin.pid == processes[0].origin.pid
            if (ending := phrases.ending(process)) and (is_the_end or len(processes) <= 3):
                said.append((f"{ending} Its last state is shown.", "warn"))
            for caveat in phrases.caveats(process) if process.ending != "exec" else ():
                workers_by_caveat.setdefault(caveat, []).append(
                    self.view.whole.labels[process.origin.source]
                )
        for caveat, workers in workers_by_caveat.items():
            others = f" and {len(workers) - 1} more" if len(workers) > 1 else ""
            prefix = f"{workers[0]}{others}: " if len(processes) > 1 else ""
            said.append((prefix + caveat, "warn"))
        if other := self.view.other_clock:
            pids = ", ".join(str(each.origin.pid) for each in other.processes[:4])
            what = "runs a simulation" if other.simulations else "also works on the host's clock"
            said.append((f"Pid {pids} {what}. Press o to see that.", "accent"))
        return said

    def lines(self, width: int) -> list[Line]:
        return [
            line
            for text, role in self.messages()
            for line in wrapped(f" ⚠ {text}", width - 1, role, indent="   ")
        ]

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self.lines(width)
        if len(lines) > height:
            lines[height - 1 :] = [[Fragment("   Press ? for the rest.", "muted")]]
        return lines

    def redraw(self) -> None:
        if self.messages() != self._shown:
            self._shown = self.messages()
            self.refresh(layout=True)
        super().redraw()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return min(len(self.lines(width)), MAX_NOTICE_LINES)


class KeyHints(Canvas):
    """A question, a prompt or a message takes its place."""

    keys: Sequence[Key] = ()
    prompt: Prompt | None = None
    question: Line | None = None
    _message: Line | None = None
    _message_ends = 0.0

    def __init__(self, keymap: Mapping[str, str]) -> None:
        super().__init__()
        self._keymap = keymap

    def tell(self, text: str | None, role: Role = "good") -> None:
        self._message = [Fragment(f" {text}", role)] if text else None
        self._message_ends = time.monotonic() + MESSAGE_SECONDS

    def draw(self, width: int, height: int) -> list[Line]:
        if self.question:
            return [self.question]
        if prompt := self.prompt:
            typed = [
                Fragment(f" {prompt.label} ", "accent"),
                Fragment(prompt.shown_text),
                Fragment(" ", "selected"),
            ]
            return [spread(typed, [Fragment(f"{prompt.hint} ", "muted")], width)]
        if self._message and time.monotonic() < self._message_ends:
            return [self._message]
        line: Line = []
        hints = [("q", "quit"), ("?", "help"), *(key[:2] for key in self.keys), (":", "more")]
        for keys, hint in hints:
            pair = [
                Fragment(f" {as_mapped(keys, self._keymap)} ", "accent"),
                Fragment(f"{hint} ", "muted"),
            ]
            if width_of(line + pair) <= width:
                line += pair
        return [line]
