"""How busy a process keeps its GPUs, from their timed kernels."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.rows.kernels import GpuTimeRow, LaunchRow
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.window import BatchContext
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.gpu import GapCollection, GpuBusy, LaunchLine
from liveprof.protocol.schema import PAST_SCOPE, Event

COLLECTIONS_KEPT = 2048


class GpuWorkAggregator(Aggregator):
    def __init__(self, names: Names, tables: CounterTables) -> None:
        super().__init__(names, tables)
        self._collections: deque[int] = deque(maxlen=COLLECTIONS_KEPT)

    def add(self, batch: Batch, context: BatchContext) -> None:
        self._collections.extend(batch.time - each.age for each in batch[GapCollection])

    def to_keyframe(self, scope: str, now: int) -> Iterator[Event]:
        if scope == PAST_SCOPE:
            yield from (GapCollection(max(now - time, 0)) for time in self._collections)

    def fill_metrics(self, metrics: Metrics, now: int) -> Metrics:
        devices = sorted(metrics.counters.by_key(GpuBusy, "duration"))
        launches = (
            LaunchRow(self._names.title(op), self._names.line(line), time)
            for (op, line), time in sorted(metrics.counters.by_key(LaunchLine, "time").items())
        )
        return replace(
            metrics,
            gpu_times=tuple(_time_row(metrics, device) for device in devices),
            launches=tuple(sorted(launches, key=lambda row: -row.time)),
        )

    def fill_process(self, process: ProcessSnapshot) -> ProcessSnapshot:
        return replace(process, gap_collections=tuple(self._collections))


def _time_row(metrics: Metrics, device: str) -> GpuTimeRow:
    duration, busy, communicating, computing, in_kernels, long_gaps = (
        metrics.counters.by_key(GpuBusy, field).get(device, 0) for field in GpuBusy._fields[1:]
    )
    knows_overlap, knows_gaps = (
        metrics.counters.sum_if_known(GpuBusy, field) is not None
        for field in ("in_kernels", "long_gaps")
    )
    busy = min(busy, duration)
    overlapped = min(max(communicating + computing - in_kernels, 0), communicating)
    return GpuTimeRow(
        origin=metrics.origin,
        device=device,
        duration=duration,
        busy=busy,
        communicating=communicating if knows_overlap else None,
        overlapped=overlapped if knows_overlap else None,
        long_gaps=min(long_gaps, duration - busy) if knows_gaps else None,
    )
