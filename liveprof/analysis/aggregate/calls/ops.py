"""Calls, as a row for each op, span and module."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.aggregate.calls.op_rows import OpRows, module_rows
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.deferred import Deferred
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.window import WINDOW, BatchContext, Meaning
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.schema import PAST_SCOPE, Event

SAMPLES_PER_OP = 16
TREND_TICKS = 20


class OpAggregator(Aggregator):
    def __init__(self, names: Names, tables: CounterTables) -> None:
        super().__init__(names, tables)
        self._samples: dict[int, tuple[e.CallSample, ...]] = {}
        self._trend: deque[tuple[int, dict[int, float]]] = deque(maxlen=TREND_TICKS)

    def add(self, batch: Batch, context: BatchContext) -> None:
        for sample in batch[e.CallSample]:
            self._samples[sample.op] = (*self._samples.get(sample.op, ()), sample)[-SAMPLES_PER_OP:]
        if context.meaning is Meaning.CHANGE and (length := sum(t.duration for t in batch[e.Tick])):
            fractions: dict[int, float] = defaultdict(float)
            for each in batch[e.OpCalls]:
                fractions[each.op] += each.self_time / length
            self._trend.append((context.time, fractions))

    def to_keyframe(self, scope: str, now: int) -> Iterator[Event]:
        for samples in self._samples.values() if scope == PAST_SCOPE else ():
            yield from samples

    def fill_metrics(self, metrics: Metrics, now: int) -> Metrics:
        trend = [fractions for time, fractions in self._trend if time > now - WINDOW]
        rows = OpRows(metrics, self._names, dict(self._samples), trend)
        ops = Deferred(rows.ops, is_empty=not rows.has_ops)
        modules = Deferred(module_rows, metrics.origin, ops)
        return replace(metrics, ops=ops, spans=Deferred(rows.spans), modules=modules)

    def fill_process(self, process: ProcessSnapshot) -> ProcessSnapshot:
        edges = process.metrics[Period.TOTAL].counters.by_key(e.OpCalls, "calls")
        overflow = self._names.past_the_limit
        is_in_use = bool(overflow) and any(op in overflow for op, _ in edges)
        return replace(process, has_too_many_names=is_in_use)
