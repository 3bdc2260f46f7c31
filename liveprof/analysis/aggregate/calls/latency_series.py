"""The latency over time of each step and span, and of the few ops that take the most time."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.model.deferred import Deferred
from liveprof.analysis.model.history import NO_HISTORY
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.rows.ops import LatencySeriesRow, SpanRow
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.time_series import TimeSeries
from liveprof.analysis.windows.window import BatchContext, Meaning
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events.services import ROUTE
from liveprof.protocol.schema import PAST_SCOPE, Event

MAX_OPS = 8  # Each series is in every checkpoint.
NOTABLE_SHARE = 0.1  # Of a tick.
MAX_ROWS = 32


class LatencySeriesAggregator(Aggregator):
    def __init__(self, names: Names, tables: CounterTables) -> None:
        super().__init__(names, tables)
        self._latencies: dict[int, TimeSeries] = defaultdict(TimeSeries)
        self._elements: dict[int, TimeSeries] = defaultdict(partial(TimeSeries, max))
        self._levels = {"latency": self._latencies, "elements": self._elements}

    def add(self, batch: Batch, context: BatchContext) -> None:
        for saved in batch[e.SavedSeries]:
            if (
                saved.level in self._levels
                and saved.subject.isdecimal()
                and len(saved.subject) < 21
            ):
                self._levels[saved.level][int(saved.subject)].restore(saved, context.time)
        if context.meaning is Meaning.CHANGE and (length := sum(t.duration for t in batch[e.Tick])):
            self._add_tick(batch, length)

    def _add_tick(self, batch: Batch, length: int) -> None:
        calls, totals = Counter[int](), Counter[int]()
        for each in batch[e.OpCalls]:
            if each.calls and self._is_followed(each, length):
                calls[each.op] += each.calls
                totals[each.op] += each.total_time
        for op, count in calls.items():
            self._latencies[op].add(batch.time, totals[op] / count)
        for sample in batch[e.CallSample]:
            if sample.op in calls:
                elements = sum(math.prod(shape) for _, shape in sample.inputs if shape is not None)
                self._elements[sample.op].add(batch.time, min(elements, 2**63))

    def _is_followed(self, calls: e.OpCalls, tick_length: int) -> bool:
        if calls.op in self._latencies or self._names.op(calls.op).kind != "op":
            return True
        if calls.self_time < NOTABLE_SHARE * tick_length:
            return False
        return sum(self._names.op(op).kind == "op" for op in self._latencies) < MAX_OPS

    def to_keyframe(self, scope: str, now: int) -> Iterator[Event]:
        for level, by_op in self._levels.items() if scope == PAST_SCOPE else ():
            yield from (series.save(level, str(op), now) for op, series in by_op.items())

    def fill_metrics(self, metrics: Metrics, now: int) -> Metrics:
        histories = {
            self._names.op(op)[1:4]: series.values(metrics.period)
            for op, series in self._latencies.items()
        }

        def with_histories(spans: Sequence[SpanRow]) -> Iterator[SpanRow]:
            for span in spans:
                key = (span.times.name, span.times.device, span.kind)
                yield span._replace(history=histories.get(key, NO_HISTORY))

        return replace(metrics, spans=Deferred(with_histories, metrics.spans))

    def fill_process(self, process: ProcessSnapshot) -> ProcessSnapshot:
        kinds = {op: self._names.op(op).kind for op in self._latencies}
        wanted = [
            op for op, kind in kinds.items() if kind in ("op", "step", "span", "function", ROUTE)
        ]
        rows = (
            LatencySeriesRow(
                self._names.title(op),
                kinds[op],
                self._latencies[op].series(),
                self._elements[op].series() if op in self._elements else (),
            )
            for op in sorted(wanted, key=lambda op: kinds[op] == "span")[:MAX_ROWS]
        )
        return replace(process, latency_series=tuple(rows))
