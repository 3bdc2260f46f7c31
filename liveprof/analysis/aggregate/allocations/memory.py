"""Allocations, as totals for each device and each op."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.rows.memory import MemoryRow, OpMemoryRow
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.time_series import TimeSeries
from liveprof.analysis.windows.window import BatchContext, Meaning, per_second
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events.gpu import MemoryPool
from liveprof.protocol.schema import HOOKS_SCOPE, PAST_SCOPE, Event

LASTING_TICKS = 8  # Fragments come and go within a step. Only those that stay are a problem.


def _new_series() -> dict[str, TimeSeries]:
    return {"live": TimeSeries(), "peak": TimeSeries(merge=max), "allocating": TimeSeries()}


class MemoryAggregator(Aggregator):
    def __init__(self, names: Names, tables: CounterTables) -> None:
        super().__init__(names, tables)
        self._series: dict[str, dict[str, TimeSeries]] = defaultdict(_new_series)  # By device.
        self._pools: dict[str, MemoryPool] = {}
        self._fragments: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=LASTING_TICKS))

    def add(self, batch: Batch, context: BatchContext) -> None:
        if e.Tick not in batch:
            return
        for pool in batch[MemoryPool]:
            # Once a process has died, there are only the shim's figures.
            earlier = self._pools.get(pool.device, pool)
            is_brief = pool.private_pools is None
            self._pools[pool.device] = (
                pool._replace(private_pools=earlier.private_pools) if is_brief else pool
            )
        for pool in batch[MemoryPool] if context.meaning is Meaning.CHANGE else ():
            self._fragments[pool.device].append(pool.fragments or 0)
        length = sum(tick.duration for tick in batch[e.Tick])
        for device, live, peak in batch[e.MemoryLevel]:
            series = self._series[device]
            if context.meaning is Meaning.CHANGE and length:
                made = sum(a.allocated_bytes for a in batch[e.Allocations] if a.device == device)
                series["live"].add(batch.time, live)
                series["peak"].add(batch.time, peak)
                series["allocating"].add(batch.time, per_second(made, length) or 0)
        for saved in batch[e.SavedSeries]:
            if saved.level in self._series.get(saved.subject, ()):
                self._series[saved.subject][saved.level].restore(saved, batch.time)

    def to_keyframe(self, scope: str, now: int) -> Iterator[Event]:
        if scope == HOOKS_SCOPE:
            yield from self._pools.values()
        for device, levels in self._series.items() if scope == PAST_SCOPE else ():
            yield from (series.save(level, device, now) for level, series in levels.items())

    def fill_metrics(self, metrics: Metrics, now: int) -> Metrics:
        rows = (self._device_row(metrics, device, now) for device in sorted(self._series))
        op_rows = sorted(
            self._op_rows(metrics), key=lambda row: (-row.allocated_bytes, row.op or "", row.device)
        )
        return replace(metrics, memory=tuple(rows), op_memory=tuple(op_rows))

    def fill_process(self, process: ProcessSnapshot) -> ProcessSnapshot:
        """Live bytes build on all that came before, so a flaw at any time marks every period."""
        total = process.metrics[Period.TOTAL]

        def marked(metrics: Metrics) -> Metrics:
            rows = (
                row._replace(is_sampled=total.has_sampled_tensors, has_gaps=bool(total.unhooked))
                for row in metrics.memory
            )
            return replace(metrics, memory=tuple(rows))

        return replace(
            process,
            metrics={period: marked(each) for period, each in process.metrics.items()},
            pools=tuple(self._lasting(self._pools[device]) for device in sorted(self._pools)),
        )

    def _lasting(self, pool: MemoryPool) -> MemoryPool:
        recent = self._fragments.get(pool.device, ())
        return pool._replace(fragments=pool.fragments and min(recent, default=pool.fragments))

    def _device_row(self, metrics: Metrics, device: str, now: int) -> MemoryRow:
        column, period, series = metrics.counters.by_key, metrics.period, self._series[device]
        allocations, frees, allocated_bytes = (
            sum(count for key, count in column(e.Allocations, name).items() if key[1] == device)
            for name in ("allocations", "frees", "allocated_bytes")
        )
        live = self._tables[e.MemoryLevel].latest[device].live_bytes
        return MemoryRow(
            origin=metrics.origin,
            device=device,
            allocations=allocations,
            frees=frees,
            allocated_bytes=allocated_bytes,
            allocation_rate=per_second(allocated_bytes, metrics.hooked),
            live_bytes=live,
            peak_bytes=max(column(e.MemoryLevel, "peak_bytes").get(device, 0), live),
            growth=series["live"].growth(period, now),
            unknown_frees=column(e.MemoryGaps, "unknown_frees").get(device, 0),
            is_exact=not self._tables[e.MemoryGaps].columns["untracked"].in_epoch(device),
            live_history=series["live"].values(period),
            peak_history=series["peak"].values(period),
            rate_history=series["allocating"].values(period),
            pool=self._pools.get(device),
        )

    def _op_rows(self, metrics: Metrics) -> Iterator[OpMemoryRow]:
        table = self._tables[e.Allocations]
        allocated, freed = table.columns["allocated_bytes"], table.columns["freed_bytes"]
        counts = metrics.counters.by_key(e.Allocations, "allocations")
        sizes = metrics.counters.by_key(e.Allocations, "allocated_bytes")
        for key in table.latest:
            # One thread's free can be collected a tick before another's allocation.
            live = max(allocated.in_epoch(key) - freed.in_epoch(key), 0)
            if live or key in sizes:
                op, device = key
                yield OpMemoryRow(
                    origin=metrics.origin,
                    op=self._names.op_name(op),
                    device=device,
                    allocations=counts.get(key, 0),
                    allocated_bytes=sizes.get(key, 0),
                    allocation_rate=per_second(sizes.get(key, 0), metrics.hooked),
                    live_bytes=live,
                )
