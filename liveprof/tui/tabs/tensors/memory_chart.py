"""Charts of memory over time."""

from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

from liveprof.analysis.model.basics import Period, sum_known
from liveprof.analysis.model.history import History
from liveprof.analysis.model.rows.memory import MemoryRow
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.analysis.views import memory_account
from liveprof.text import formatting
from liveprof.tui.widgets import charts
from liveprof.tui.widgets.canvas import Meanings
from liveprof.tui.widgets.text import Fragment, Line, shorten, width_of
from liveprof.tui.widgets.time_chart import LEAST_HEIGHT, TimeChart

_AXIS_WIDTH = 11


class _Chart(TimeChart):
    def _memory(self) -> list[MemoryRow]:
        """The GPUs' rows if there are any, since a sum with the CPU's would mean nothing."""
        rows = [row for each in self.view.present for row in self.view.metrics(each).memory]
        return [row for row in rows if row.device != "cpu"] or rows

    def _fitted(self, histories: Iterable[Sequence[float]], width: int) -> Sequence[float]:
        """Sums the histories of all processes and devices, aligned at their newest value."""
        columns = zip_longest(*(reversed(history) for history in histories), fillvalue=0.0)
        total = [sum(column) for column in columns][::-1]
        return (
            charts.downsampled(total, width) if self.view.period is Period.TOTAL else total[-width:]
        )

    def _plot(
        self,
        size: tuple[int, int],
        format_value: Callable[[float], str],
        front: Sequence[History],
        behind: Iterable[Sequence[float]] = (),
    ) -> list[Line]:
        width, height = max(size[0] - _AXIS_WIDTH, 1), size[1]
        near, far = self._fitted(front, width), self._fitted(behind, width)
        if not near or height < 1:
            return []
        axis = []
        if height >= LEAST_HEIGHT:
            all_times = max(front, key=len).times
            is_total = self.view.period is Period.TOTAL
            shown = charts.downsampled_times(all_times, width) if is_total else all_times[-width:]
            axis, height = [self.axis(shown, size[0], lambda x: format_value(near[x]))], height - 1
        top = max([*near, *far])
        labels = {height - 1: "0", 0: format_value(top)}
        rows = zip(
            *(charts.area(values, width, height, top) for values in (near, far)), strict=True
        )
        return [
            [Fragment(f"{labels.get(y, ''):>{_AXIS_WIDTH - 1}} ", "muted"), _overlay(*pair)]
            for y, pair in enumerate(rows)
        ] + axis


def _resident(process: ProcessSnapshot) -> int | None:
    return process.resources and process.resources.resident


def _overlay(near: str, far: str) -> Fragment:
    pairs = zip(near, far, strict=True)
    return Fragment(
        "".join(["░" if front == " " != back else front for front, back in pairs]), "chart"
    )


def _summary(parts: Iterable[tuple[str, str]], width: int) -> Line:
    """As many of the labelled values as fit whole."""
    line: Line = []
    for label, value in parts:
        part = [Fragment(f"{label} ", "muted"), Fragment(value, "strong"), Fragment("  ")]
        if width_of(line + part[:2]) <= width:
            line += part
    return line[:-1]


class MemoryChart(_Chart):
    """Live tensors with their peaks, or the whole process where tensors cannot be seen."""

    figures: Meanings = (
        (
            "live",
            "The tensors made since the attach that are not freed yet. ▲ and ▼ give their growth.",
        ),
        ("peak", "The most that was live, even for a microsecond."),
        ("reserved", "What the GPU's allocator has taken, whether or not tensors use it."),
        ("resident", "All of the process's memory that is in RAM."),
        ("parameters", "Those of its models, also from before the attach."),
    )

    def draw(self, width: int, height: int) -> list[Line]:
        memory, processes = self._memory(), self.view.present
        resident = sum_known(map(_resident, processes))
        if not memory:
            self.set_titles("Process memory")
            if resident is None:
                return [[Fragment("It is not known.", "muted")]] * bool(processes)
            histories = [self.view.metrics(process).resident_history for process in processes]
            plot = self._plot((width, height - 1), formatting.size, histories)
            return [_summary([("resident", formatting.size(resident))], width), *plot]

        self.set_titles(
            f"{'Tensors' if memory[0].device == 'cpu' else 'GPU tensors'} made since attach"
        )
        about = "~" * any(row.is_sampled for row in memory)
        live = about + formatting.size(sum(row.live_bytes for row in memory))
        parts = [
            (
                "live",
                f"{live} {formatting.growth(sum_known(row.growth for row in memory))}".strip(),
            ),
            ("░ peak", about + formatting.size(sum(row.peak_bytes for row in memory))),
        ]
        if reserved := sum_known(row.pool and row.pool.reserved for row in memory):
            parts.append(("reserved", formatting.size(reserved)))
        elif resident is not None:
            parts.append(("resident", formatting.size(resident)))
        if parameters := sum_known(process.parameter_bytes for process in processes):
            parts.append(("parameters", formatting.size(parameters)))
        lives, peaks = [row.live_history for row in memory], [row.peak_history for row in memory]
        return [
            _summary(parts, width),
            *self._plot((width, height - 1), formatting.size, lives, peaks),
        ]


class BriefMemory(MemoryChart):
    """Resident memory with its largest owners, where those are known and there is no GPU."""

    figures = (
        ("owners", "The variables that keep the most memory alive. The Memory tab has them all."),
        *MemoryChart.figures,
    )

    def draw(self, width: int, height: int) -> list[Line]:
        processes = self.view.present
        owners = [each.owner for each in memory_account.owners_of(processes)]
        if not owners or any(row.device != "cpu" for row in self._memory()):
            return super().draw(width, height)
        histories = [self.view.metrics(each).resident_history for each in processes]
        rate = sum_known(self.view.metrics(each).resident_growth for each in processes)
        total = sum_known(map(_resident, processes))
        legend = ""
        if len(processes) > 1:  # Resident bytes would count the pages that they share many times.
            total = memory_account.total_on("cpu", memory_account.parts_of(processes))
            largest = max(processes, key=lambda each: _resident(each) or 0)
            histories, rate = [self.view.metrics(largest).resident_history], None
            legend = f"the chart is of {self.view.whole.labels[largest.origin.source]}"
        title = f"Memory · {formatting.size(total)} {formatting.growth(rate)}"
        self.set_titles(title.strip(), legend)
        # The imported modules are always there, so they are no news.
        owners.sort(key=lambda each: each.path.startswith("("))
        sizes = ((shorten(o.path, width - 12), formatting.size(o.bytes)) for o in owners[:3])
        return [
            _summary(sizes, width),
            *self._plot((width, height - 1), formatting.size, histories),
        ]


class RateChart(_Chart):
    figures = (
        ("mean", "The bytes of tensors that are allocated in a second."),
        ("made, freed", "The number of tensors, in the period."),
    )

    def draw(self, width: int, height: int) -> list[Line]:
        self.set_titles("Allocation rate")
        memory = self._memory()
        if not memory:
            return [[Fragment("No tensors can be seen.", "muted")]]
        parts = [
            ("mean", formatting.size_rate(sum_known(row.allocation_rate for row in memory))),
            ("made", formatting.number(sum(row.allocations for row in memory))),
            ("freed", formatting.number(sum(row.frees for row in memory))),
        ]
        rates = [row.rate_history for row in memory]
        return [
            _summary(parts, width),
            *self._plot((width, height - 1), formatting.size_rate, rates),
        ]
