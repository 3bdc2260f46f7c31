"""Folds calls into a row for each op and each module."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, TypeVar

from liveprof.analysis.gpu_work import GpuWorkFold
from liveprof.analysis.histograms import Histograms
from liveprof.analysis.ledger import WINDOW, Ledger, Moment, Reading, per_second
from liveprof.analysis.longest import LongestCalls
from liveprof.analysis.names import Names
from liveprof.analysis.paces import PaceFold
from liveprof.analysis.snapshot import (
    InputRow,
    Link,
    ModuleRow,
    OpRow,
    Origin,
    Period,
    Share,
    SpanRow,
)
from liveprof.protocol import latency
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import CallSample, Event, ModuleTime, OpCalls, Tick

SAMPLES_PER_OP = 16
TREND_TICKS = 20
_MODULE_COUNTERS = ("calls", "total_time")

Edge = tuple[int, int]  # An op and its caller.
DetailT = TypeVar("DetailT", bound=Hashable)


class OpFold:
    def __init__(self, names: Names, gpu_work: GpuWorkFold) -> None:
        self._gpu_work = gpu_work
        self._names = names
        self.paces = PaceFold(names)
        self._calls: Ledger[Edge] = Ledger()
        self._self_time: Ledger[Edge] = Ledger()
        self._total_time: Ledger[Edge] = Ledger()
        self._histograms = Histograms()
        self._module_time: Ledger[tuple[int, int]] = Ledger()
        self._module_calls: Ledger[tuple[int, tuple[int, str]]] = Ledger()
        self._longest = LongestCalls()
        self._samples: dict[int, deque[CallSample]] = {}
        self._trend: deque[tuple[int, dict[int, float]]] = deque(maxlen=TREND_TICKS)

    def add(self, batch: Batch, moment: Moment) -> None:
        edges = [((each.op, each.caller), each) for each in batch[OpCalls]]
        self._calls.record(moment, ((edge, each.calls) for edge, each in edges))
        self._self_time.record(moment, ((edge, each.self_time) for edge, each in edges))
        self._total_time.record(moment, ((edge, each.total_time) for edge, each in edges))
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
                for counter in _MODULE_COUNTERS
            ),
        )
        for sample in batch[CallSample]:
            self._samples.setdefault(sample.op, deque(maxlen=SAMPLES_PER_OP)).append(sample)
        if moment.reading is Reading.CHANGE and (span := sum(tick.span for tick in batch[Tick])):
            fractions: dict[int, float] = defaultdict(float)
            for each in batch[OpCalls]:
                fractions[each.op] += each.self_time / span
            self._trend.append((moment.time, fractions))
        self.paces.add(batch, moment)

    def restate(self, moment: Moment) -> Iterator[Event]:
        reading = moment.reading
        ledgers = (self._calls, self._self_time, self._total_time)
        calls, self_time, total_time = (ledger.restated(reading) for ledger in ledgers)
        for edge in sorted({*calls, *self_time, *total_time}):
            counts = (each.get(edge, 0) for each in (calls, self_time, total_time))
            yield OpCalls._make((*edge, *counts, self._longest.restated(*edge, reading)))
        yield from self._histograms.restate(reading)
        counted = self._module_calls.restated(reading)
        for (op, module), time in sorted(self._module_time.restated(reading).items()):
            more = (counted.get((op, (module, counter)), 0) for counter in _MODULE_COUNTERS)
            yield ModuleTime(op, module, time, *more)
        if reading is Reading.PAST:
            for samples in self._samples.values():
                yield from samples
        yield from self.paces.restate(moment)

    def advance(self, time: int) -> None:
        ledgers = (self._calls, self._self_time, self._total_time, self._module_time)
        for ledger in (*ledgers, self._module_calls):
            ledger.advance(time)
        self._histograms.advance(time)
        self._longest.advance(time)
        while self._trend and self._trend[0][0] <= time - WINDOW:
            self._trend.popleft()

    def rows(
        self, origin: Origin, period: Period, span: int, is_sampled: bool
    ) -> tuple[list[OpRow], list[SpanRow]]:
        ops, spans = [], []
        for op, row in self._all_rows(origin, period, span, is_sampled):
            if (kind := self._names.op(op).kind) == "op":
                ops.append(row)
            else:
                spans.append(SpanRow(kind, row, self.paces.latencies(op, period)))
        ops.sort(key=lambda row: (-row.self_time, row.name, row.device))
        spans.sort(key=lambda row: (-row.times.total_time, row.times.name, row.kind))
        return ops, spans

    def _all_rows(
        self, origin: Origin, period: Period, span: int, is_sampled: bool
    ) -> Iterator[tuple[int, OpRow]]:
        calls, total_time = self._calls[period], self._total_time[period]
        self_times = _by_op(self._self_time[period])
        modules = _by_op(self._module_time[period])
        device_times: dict[str, int] = defaultdict(int)
        for op, times in self_times.items():
            device_times[self._names.op(op).device] += sum(times.values())
        longest = self._longest.over(period)

        callers: dict[int, list[Link]] = defaultdict(list)
        callees: dict[int, list[Link]] = defaultdict(list)
        for op, caller in {**calls, **total_time}:
            count, time = calls.get((op, caller), 0), total_time.get((op, caller), 0)
            callers[op].append(Link(self._names.op_name(caller), count, time))
            callees[caller].append(Link(self._names.op_name(op), count, time))

        for op, links in callers.items():
            count = sum(link.calls for link in links)
            self_time = sum(self_times[op].values())
            total = sum(link.total_time for link in links)
            histogram = self._histograms.of(op, period)
            p50, p99, maximum = latencies(histogram, longest.get(op))
            name = self._names.op(op)
            on_gpu = self._gpu_work.times_of(op, period) if name.device == "cpu" else (None, None)
            row = OpRow(
                origin=origin,
                name=name.name,
                device=name.device,
                calls=count or None,
                rate=per_second(count, span) if count else None,
                self_time=self_time,
                share=self_time / (device_times[name.device] or 1),
                total_time=max(total, self_time) if is_sampled else total,
                p50=p50,
                p99=p99,
                longest=maximum if count else None,
                is_sampled=is_sampled and (name.kind, name.device) == ("op", "cpu"),
                histogram=histogram,
                trend=tuple(tick.get(op, 0.0) for _, tick in self._trend),
                callers=_most_time_first(links) if count else (),
                callees=_most_time_first(callees[op]),
                modules=self._shares(op, modules[op], self_time, period),
                inputs=self._inputs(op),
                gpu_self=on_gpu[0],
                gpu_total=on_gpu[1],
            )
            yield op, row

    def _shares(
        self, op: int, sampled: Mapping[int, int], self_time: int, period: Period
    ) -> tuple[Share, ...]:
        """Divides the op's exact time in the proportions of its sampled calls."""
        whole, counted = sum(sampled.values()), self._module_calls[period]
        shares = (
            Share(
                path,
                self_time * time // whole,
                *(counted.get((op, (module, counter))) for counter in _MODULE_COUNTERS),
            )
            for module, time in sampled.items()
            if (path := self._names.module(module))
        )
        return tuple(sorted(shares, key=lambda share: (-share.self_time, share.name)))

    def _inputs(self, op: int) -> tuple[InputRow, ...]:
        alike: dict[Any, list[CallSample]] = defaultdict(list)
        for sample in self._samples.get(op, ()):
            alike[sample.inputs].append(sample)
        rows = (
            InputRow(
                inputs=inputs,
                samples=len(samples),
                mean_time=sum(sample.duration for sample in samples) // len(samples),
                module=self._names.module(samples[-1].module),
            )
            for inputs, samples in alike.items()
        )
        return tuple(sorted(rows, key=lambda row: -row.samples * row.mean_time))


def module_rows(origin: Origin, ops: list[OpRow]) -> list[ModuleRow]:
    by_module: dict[str, list[Share]] = defaultdict(list)
    for op in ops:
        for share in op.modules:
            by_module[share.name].append(share._replace(name=op.name))
    devices = {op.device for op in ops if op.modules}
    all_self_time = sum(op.self_time for op in ops if op.device in devices) or 1
    rows = []
    for path, shares in by_module.items():
        time = sum(share.self_time for share in shares)
        shares.sort(key=lambda share: -share.self_time)
        calls = sum(share.calls or 0 for share in shares) or None
        total = sum(share.total_time or 0 for share in shares) or None
        rows.append(
            ModuleRow(origin, path, time, time / all_self_time, tuple(shares), calls, total)
        )
    return sorted(rows, key=lambda row: (-row.self_time, row.path))


def latencies(
    histogram: tuple[tuple[int, int], ...], longest: int | None
) -> tuple[int | None, int | None, int | None]:
    if histogram and (longest is None or latency.bucket_of(longest) < histogram[-1][0]):
        # The longest call was in ticks that we missed, so only its bucket is known.
        longest = latency.quantile(histogram, 1.0)
    p50, p99 = (latency.quantile(histogram, fraction) for fraction in (0.5, 0.99))
    if longest is None or p50 is None or p99 is None:
        return None, None, longest
    if sum(count for _, count in histogram) == 1:
        return longest, longest, longest
    return min(p50, longest), min(p99, longest), longest


def _by_op(counts: Mapping[tuple[int, DetailT], int]) -> dict[int, dict[DetailT, int]]:
    grouped: dict[int, dict[DetailT, int]] = defaultdict(dict)
    for (op, detail), count in counts.items():
        grouped[op][detail] = count
    return grouped


def _most_time_first(links: list[Link]) -> tuple[Link, ...]:
    return tuple(sorted(links, key=lambda link: (-link.total_time, link.name or "")))
