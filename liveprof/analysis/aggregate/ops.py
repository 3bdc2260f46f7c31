"""Folds calls into counts for each op and each module."""

from collections import defaultdict, deque
from collections.abc import Iterator

from liveprof.analysis.aggregate.gpu_work import GpuWorkAggregator
from liveprof.analysis.aggregate.latency_series import LatencySeriesAggregator
from liveprof.analysis.aggregate.op_rows import MODULE_COUNTERS, Edge, OpCounts
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import (
    Origin,
    Period,
)
from liveprof.analysis.windows.counter import WINDOW, BatchContext, Reading, WindowedCounter
from liveprof.analysis.windows.histograms import Histograms
from liveprof.analysis.windows.longest import LongestCalls
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import CallSample, ModuleTime, NestedTime, OpCalls, Tick
from liveprof.protocol.schema import Event

SAMPLES_PER_OP = 16
TREND_TICKS = 20


class OpAggregator:
    def __init__(self, names: Names, gpu_work: GpuWorkAggregator) -> None:
        self._gpu_work = gpu_work
        self._names = names
        self.latency_series = LatencySeriesAggregator(names)
        self.has_too_many_names = False
        self._calls: WindowedCounter[Edge] = WindowedCounter()
        self._self_time: WindowedCounter[Edge] = WindowedCounter()
        self._total_time: WindowedCounter[Edge] = WindowedCounter()
        self._nested_time: WindowedCounter[int] = WindowedCounter()
        self._histograms = Histograms()
        self._module_time: WindowedCounter[tuple[int, int]] = WindowedCounter()
        self._module_calls: WindowedCounter[tuple[int, tuple[int, str]]] = WindowedCounter()
        self._longest = LongestCalls()
        self._samples: dict[int, tuple[CallSample, ...]] = {}
        self._trend: deque[tuple[int, dict[int, float]]] = deque(maxlen=TREND_TICKS)

    def add(self, batch: Batch, moment: BatchContext) -> None:
        edges = [((each.op, each.caller), each) for each in batch[OpCalls]]
        self._calls.record(moment, ((edge, each.calls) for edge, each in edges))
        self._self_time.record(moment, ((edge, each.self_time) for edge, each in edges))
        self._total_time.record(moment, ((edge, each.total_time) for edge, each in edges))
        self._nested_time.record(moment, batch[NestedTime])
        self._longest.add(batch, moment)
        self._histograms.add(batch, moment)
        self._module_time.record(
            moment, (((each.op, each.module), each.self_time) for each in batch[ModuleTime])
        )
        self._module_calls.record(
            moment,
            (
                ((each.op, (each.module, counter)), getattr(each, counter))
                for each in batch[ModuleTime]
                if each.calls
                for counter in MODULE_COUNTERS
            ),
        )
        for sample in batch[CallSample]:
            self._samples[sample.op] = (*self._samples.get(sample.op, ()), sample)[-SAMPLES_PER_OP:]
        if moment.reading is Reading.CHANGE and (span := sum(tick.span for tick in batch[Tick])):
            fractions: dict[int, float] = defaultdict(float)
            for each in batch[OpCalls]:
                fractions[each.op] += each.self_time / span
            self._trend.append((moment.time, fractions))
        self.latency_series.add(batch, moment)
        if self._names.past_the_limit and moment.reading is not Reading.BASELINE:
            self.has_too_many_names |= any(op in self._names.past_the_limit for (op, _), _ in edges)

    def restate(self, moment: BatchContext) -> Iterator[Event]:
        reading = moment.reading
        ledgers = (self._calls, self._self_time, self._total_time)
        calls, self_time, total_time = (ledger.restated(reading) for ledger in ledgers)
        for edge in sorted({*calls, *self_time, *total_time}):
            counts = (each.get(edge, 0) for each in (calls, self_time, total_time))
            yield OpCalls._make((*edge, *counts, self._longest.restated(*edge, reading)))
        yield from map(NestedTime._make, sorted(self._nested_time.restated(reading).items()))
        yield from self._histograms.restate(reading)
        counted = self._module_calls.restated(reading)
        for (op, module), time in sorted(self._module_time.restated(reading).items()):
            more = (counted.get((op, (module, counter)), 0) for counter in MODULE_COUNTERS)
            yield ModuleTime(op, module, time, *more)
        if reading is Reading.PAST:
            for samples in self._samples.values():
                yield from samples
        yield from self.latency_series.restate(moment)

    def advance(self, time: int) -> None:
        ledgers = (self._calls, self._self_time, self._total_time, self._module_time)
        for ledger in (*ledgers, self._module_calls, self._nested_time):
            ledger.advance(time)
        self._histograms.advance(time)
        self._longest.advance(time)
        while self._trend and self._trend[0][0] <= time - WINDOW:
            self._trend.popleft()

    def counts(self, origin: Origin, period: Period, span: int, is_sampled: bool) -> OpCounts:
        return OpCounts(
            origin=origin,
            names=self._names,
            span=span,
            is_sampled=is_sampled,
            calls=dict(self._calls[period]),
            self_times=dict(self._self_time[period]),
            total_times=dict(self._total_time[period]),
            nested_times=dict(self._nested_time[period]),
            longest=dict(self._longest.over(period)),
            histograms=self._histograms.over(period),
            module_times=dict(self._module_time[period]),
            module_calls=dict(self._module_calls[period]),
            gpu_times=self._gpu_work.times(period),
            samples=dict(self._samples),
            trend=[tick for _, tick in self._trend],
            span_histories=self.latency_series.latencies(period),
        )
