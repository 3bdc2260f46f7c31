"""The memory account: as a list of kinds, and as a stacked chart over time."""

from itertools import accumulate, groupby

from liveprof.analysis.model.basics import TIME_STEP, Period
from liveprof.analysis.views import memory_account
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import memory as m
from liveprof.text import formatting
from liveprof.tui.view import View
from liveprof.tui.widgets.canvas import Canvas, Meanings
from liveprof.tui.widgets.text import Fragment, Line, wrapped
from liveprof.tui.widgets.time_chart import TimeChart

RECENT_CHART = 120 * SECOND
_AXIS_WIDTH = 9
_NO_ACCOUNT = "There is no memory account yet. A file from another tool has none."
# Neighbours differ in their character, so that colour is not needed.
_MARKS = {
    m.PARAMETERS: Fragment("█", "accent"),
    m.GRADIENTS: Fragment("▒", "accent"),
    m.OPTIMIZER: Fragment("▓", "good"),
    m.OTHER_TENSORS: Fragment("█", "warn"),
    m.ALLOCATOR_CACHE: Fragment("░", "warn"),
    m.ARRAYS: Fragment("▓", "bad"),
    m.PYTHON: Fragment("▒", "good"),
    m.SHARED: Fragment("=", "plain"),
    m.FILES: Fragment("░", "muted"),
    m.OTHER: Fragment(":", "muted"),
}


def shown_device(view: View) -> str:
    """The fullest GPU if there is one, since that runs out first."""
    parts = memory_account.parts_of(view.present)
    gpus = {device for device, _ in parts} - {m.HOST}
    return max(sorted(gpus), key=lambda gpu: memory_account.total_on(gpu, parts), default=m.HOST)


def account_lines(view: View, width: int) -> list[Line]:
    """Listed from the top of the chart down."""
    parts = memory_account.parts_of(view.present)
    lines: list[Line] = []
    # The chart's device comes first, since a small screen has room for little else.
    first = shown_device(view)
    ordered = sorted(parts.items(), key=lambda item: item[0][0] != first)
    for device, own in groupby(ordered, key=lambda item: item[0][0]):
        total = memory_account.total_on(device, parts)
        if any(each != m.HOST for each, _ in parts):
            lines.append([Fragment(f"{device:<17}{formatting.size(total):>9}", "strong")])
        for (_, kind), size in (each for each in reversed(list(own)) if each[1] >= total / 2000):
            figures = (
                f" {kind:<15}{formatting.size(size):>9}{formatting.percent(size / (total or 1)):>6}"
            )
            meaning = f"  {memory_account.meaning_of(device, kind)}" * (width >= 72)
            lines.append([_MARKS[kind], Fragment(figures), Fragment(meaning, "muted")])
    return lines


class AccountPanel(Canvas):
    def meanings(self) -> Meanings:
        device = shown_device(self.view)
        kinds = (
            kind for each, kind in memory_account.parts_of(self.view.present) if each == device
        )
        return [
            ("total", "Resident memory at the last walk of the heap. For several processes, PSS."),
            *(("", f"{kind}: {memory_account.meaning_of(device, kind)}") for kind in kinds),
        ]

    def draw(self, width: int, height: int) -> list[Line]:
        processes = self.view.present
        if not (parts := memory_account.parts_of(processes)):
            self.set_titles("Account")
            return wrapped(_NO_ACCOUNT, width, "muted")
        total = formatting.size(memory_account.total_on(m.HOST, parts))
        oldest = min(each.account.time for each in processes if each.account)
        age = max(max(each.time for each in processes) - oldest, 0) // SECOND
        self.set_titles(f"Account · {total} {memory_account.basis_of(processes)}", f"{age} s ago")
        return account_lines(self.view, width)


class AccountChart(TimeChart):
    figures = (
        ("layers", "The kinds of the account, stacked. Each walk of the heap makes one step."),
    )

    def draw(self, width: int, height: int) -> list[Line]:
        view, columns = self.view, max(width - _AXIS_WIDTH, 1)
        device, end = shown_device(view), max((each.time for each in view.present), default=0)
        histories = [h for p in view.processes if p.account for h in p.account.history.values()]
        start = min((each[0][0] * TIME_STEP for each in histories if each), default=end)
        start = max(start, end - RECENT_CHART) if view.period is Period.RECENT else start
        self.set_titles("Over time" if device == m.HOST else f"Over time on {device}")
        times = [start + (end - start) * (x + 1) // columns for x in range(columns)]
        sums = (memory_account.parts_at(view.processes, device, time) for time in times)
        stacks = [list(accumulate(each[kind] for kind in m.KINDS)) for each in sums]
        if not (top := max(each[-1] for each in stacks)):
            return wrapped("There is no account to chart.", width, "muted")
        height -= 1
        labels = {height - 1: "0", 0: formatting.size(top)}
        return [
            [
                Fragment(f"{labels.get(y, ''):>{_AXIS_WIDTH - 1}} ", "muted"),
                *(_mark_at(top * (height - y - 0.5) / height, stack) for stack in stacks),
            ]
            for y in range(height)
        ] + [self.axis(times, width, lambda x: formatting.size(stacks[x][-1]))]


def _mark_at(level: float, tops: list[int]) -> Fragment:
    kinds = (kind for kind, top in zip(m.KINDS, tops, strict=True) if level < top)
    return _MARKS.get(next(kinds, ""), Fragment(" "))
