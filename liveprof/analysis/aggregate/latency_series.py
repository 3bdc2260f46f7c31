"""The latency over time of each step and span, and of the few ops that take the most time."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import LatencySeriesRow, Period
from liveprof.analysis.windows.counter import BatchContext, Reading
from liveprof.analysis.windows.time_series import TimeSeries
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import CallSample, OpCalls, SavedSeries, Tick

# Each history is in every checkpoint.
MAX_OPS = 8
NOTABLE_SHARE = 0.1  # Of a tick.
MAX_ROWS = 32


class LatencySeriesAggregator:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._latencies: dict[int, TimeSeries] = defaultdict(TimeSeries)
        self._elements: dict[int, TimeSeries] = defaultdict(partial(TimeSeries, max))

    def add(self, batch: Batch, moment: BatchContext) -> None:
        for course in batch[SavedSeries]:
            histories = {"latency": self._latencies, "elements": self._elements}.get(course.level)
            if histories is not None and course.subject.isdecimal() and len(course.subject) < 21:
                histories[int(course.subject)].restore(course, moment.time)
        if moment.reading is Reading.CHANGE and (span := sum(tick.span for tick in batch[Tick])):
            self._add_tick(batch, moment.time, span)

    def _add_tick(self, batch: Batch, time: int, span: int) -> None:
        calls, totals = Counter[int](), Counter[int]()
        for each in batch[OpCalls]:
            if each.calls and self._is_followed(each, span):
                calls[each.op] += each.calls
                totals[each.op] += each.total_time
        for op, count in calls.items():
            self._latencies[op].add(time, totals[op] / count)
        for sample in batch[CallSample]:
            if sample.op in calls:
                elements = sum(math.prod(shape) for _, shape in sample.inputs if shape is not None)
                self._elements[sample.op].add(time, min(elements, 2**63))

    def _is_followed(self, calls: OpCalls, span: int) -> bool:
        if calls.op in self._latencies or self._names.op(calls.op).kind != "op":
            return True
        if calls.self_time < NOTABLE_SHARE * span:
            return False
        return sum(self._names.op(op).kind == "op" for op in self._latencies) < MAX_OPS

    def restate(self, moment: BatchContext) -> Iterator[SavedSeries]:
        for level, histories in (("latency", self._latencies), ("elements", self._elements)):
            for op, history in histories.items() if moment.reading is Reading.PAST else ():
                yield history.course(level, str(op), moment.time)

    def latencies(self, period: Period) -> dict[int, Sequence[float]]:
        return {op: history.values(period) for op, history in self._latencies.items()}

    def rows(self) -> tuple[LatencySeriesRow, ...]:
        named = ((op, self._names.op(op)) for op in self._latencies)
        wanted = [
            (op, name) for op, name in named if name.kind in ("op", "step", "span", "function")
        ]
        return tuple(
            LatencySeriesRow(
                self._names.title(op),
                name.kind,
                self._latencies[op].series(),
                self._elements[op].series() if op in self._elements else (),
            )
            for op, name in sorted(wanted, key=lambda pair: pair[1].kind == "span")[:MAX_ROWS]
        )
