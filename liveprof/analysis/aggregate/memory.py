"""Folds allocations into totals for each device and each op."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import MemoryRow, OpMemoryRow, Origin, Period
from liveprof.analysis.windows.counter import BatchContext, Reading, WindowedCounter, per_second
from liveprof.analysis.windows.time_series import TimeSeries
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import Allocations, MemoryGaps, MemoryLevel, SavedSeries, Tick
from liveprof.protocol.schema import Event

_COUNTERS = ("allocations", "allocated_bytes", "frees", "freed_bytes")
_GAPS = ("unknown_frees", "untracked")


class _Device:
    def __init__(self) -> None:
        self.live_bytes = 0
        self.peak_bytes = 0
        self._peak_in_epoch = 0
        self.live = TimeSeries()
        self.peak = TimeSeries(merge=max)
        self.rate = TimeSeries()
        self.histories = {"live": self.live, "peak": self.peak, "allocating": self.rate}

    def add(self, level: MemoryLevel, moment: BatchContext, rate: float | None) -> None:
        self.live_bytes = level.live_bytes
        # A keyframe's peak is only news if it is above all that we have seen of its epoch.
        was_missed = moment.reading is Reading.TOTAL and level.peak_bytes > self._peak_in_epoch
        is_ours = moment.reading in (Reading.CHANGE, Reading.PAST) or was_missed
        self.peak_bytes = max(self.peak_bytes, level.peak_bytes if is_ours else level.live_bytes)
        earlier = 0 if moment.reading is Reading.BASELINE else self._peak_in_epoch
        self._peak_in_epoch = max(earlier, level.peak_bytes)
        if moment.reading is Reading.CHANGE and rate is not None:
            self.live.add(moment.time, level.live_bytes)
            self.peak.add(moment.time, level.peak_bytes)
            self.rate.add(moment.time, rate)

    def restate(self, name: str, moment: BatchContext) -> Iterator[Event]:
        if moment.reading is Reading.PAST:
            yield MemoryLevel(name, self.live_bytes, self.peak_bytes)
            for level, history in self.histories.items():
                yield history.course(level, name, moment.time)
        else:
            yield MemoryLevel(name, self.live_bytes, self._peak_in_epoch)

    def peak_over(self, period: Period, now: int) -> int:
        if period is Period.TOTAL:
            return self.peak_bytes
        return int(max([self.live_bytes, *(peak for _, peak in self.peak.within(period, now))]))


class MemoryAggregator:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._counts: WindowedCounter[tuple[str, int, str]] = (
            WindowedCounter()
        )  # By device, op and counter.
        self._gaps: WindowedCounter[tuple[str, str]] = WindowedCounter()
        self._devices: dict[str, _Device] = defaultdict(_Device)
        self._sites: set[tuple[str, int]] = set()
        self._time = 0

    def add(self, batch: Batch, moment: BatchContext) -> None:
        allocations = batch[Allocations]
        self._sites.update((each.device, each.op) for each in allocations)
        self._counts.record(
            moment,
            (
                ((each.device, each.op, counter), getattr(each, counter))
                for each in allocations
                for counter in _COUNTERS
            ),
        )
        self._gaps.record(
            moment,
            (
                ((each.device, gap), getattr(each, gap))
                for each in batch[MemoryGaps]
                for gap in _GAPS
            ),
        )
        span = sum(tick.span for tick in batch[Tick])
        for level in batch[MemoryLevel]:
            made = sum(each.allocated_bytes for each in allocations if each.device == level.device)
            self._devices[level.device].add(level, moment, per_second(made, span))
        for course in batch[SavedSeries]:
            device = self._devices.get(course.subject)
            if device and course.level in device.histories:
                device.histories[course.level].restore(course, moment.time)

    def restate(self, moment: BatchContext) -> Iterator[Event]:
        counts, gaps = self._counts.restated(moment.reading), self._gaps.restated(moment.reading)
        for name, op in sorted(self._sites):
            yield Allocations(op, name, *(counts.get((name, op, each), 0) for each in _COUNTERS))
        for name, device in self._devices.items():
            yield MemoryGaps(name, *(gaps.get((name, gap), 0) for gap in _GAPS))
            yield from device.restate(name, moment)

    def advance(self, time: int) -> None:
        self._time = time
        self._counts.advance(time)
        self._gaps.advance(time)

    def rows(self, origin: Origin, period: Period, span: int) -> list[MemoryRow]:
        sums: Counter[tuple[str, str]] = Counter()
        for (name, _, counter), count in self._counts[period].items():
            sums[name, counter] += count
        return [
            MemoryRow(
                origin=origin,
                device=name,
                allocations=sums[name, "allocations"],
                frees=sums[name, "frees"],
                allocated_bytes=sums[name, "allocated_bytes"],
                allocation_rate=per_second(sums[name, "allocated_bytes"], span),
                live_bytes=device.live_bytes,
                peak_bytes=device.peak_over(period, self._time),
                growth=device.live.growth(period, self._time),
                unknown_frees=self._gaps[period].get((name, "unknown_frees"), 0),
                is_exact=not self._gaps.in_epoch((name, "untracked")),
                live_history=device.live.values(period),
                peak_history=device.peak.values(period),
                rate_history=device.rate.values(period),
            )
            for name, device in sorted(self._devices.items())
        ]

    def op_rows(self, origin: Origin, period: Period, span: int) -> list[OpMemoryRow]:
        counts, in_epoch = self._counts[period], self._counts.in_epoch
        rows = []
        for device, op in self._sites:
            made = counts.get((device, op, "allocated_bytes"), 0)
            live = in_epoch((device, op, "allocated_bytes")) - in_epoch((device, op, "freed_bytes"))
            if made or live > 0:
                rows.append(
                    OpMemoryRow(
                        origin=origin,
                        op=self._names.op_name(op),
                        device=device,
                        allocations=counts.get((device, op, "allocations"), 0),
                        allocated_bytes=made,
                        allocation_rate=per_second(made, span),
                        # One thread's free can be collected a tick before another's allocation.
                        live_bytes=max(live, 0),
                    )
                )
        return sorted(rows, key=lambda row: (-row.allocated_bytes, row.op or "", row.device))
