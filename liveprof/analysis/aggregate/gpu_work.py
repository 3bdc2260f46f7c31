"""Folds what the hooks see of GPUs, beyond the kernels and tensors themselves."""

from collections.abc import Iterator, Sequence

from liveprof.analysis.model.snapshot import Period
from liveprof.analysis.windows.counter import BatchContext, WindowedCounter
from liveprof.protocol.batch import Batch
from liveprof.protocol.gpu import CudaDevice, GpuBusy, GpuTime, MemoryPool
from liveprof.protocol.schema import Event


class GpuWorkAggregator:
    def __init__(self) -> None:
        self.devices: Sequence[CudaDevice] = ()
        self.pools: dict[str, MemoryPool] = {}
        self._times: WindowedCounter[tuple[int, int]] = (
            WindowedCounter()
        )  # By op, and self or total.
        self._busy: WindowedCounter[tuple[str, int]] = (
            WindowedCounter()
        )  # By device, and span or busy.

    def add(self, batch: Batch, moment: BatchContext) -> None:
        self.devices = batch[CudaDevice] or self.devices
        self.pools |= {pool.device: pool for pool in batch[MemoryPool]}
        self._times.record(
            moment, (((op, i), n) for op, *times in batch[GpuTime] for i, n in enumerate(times))
        )
        self._busy.record(
            moment, (((name, i), n) for name, *times in batch[GpuBusy] for i, n in enumerate(times))
        )

    def advance(self, time: int) -> None:
        self._times.advance(time)
        self._busy.advance(time)

    def restate(self, moment: BatchContext) -> Iterator[Event]:
        times, busy = self._times.restated(moment.reading), self._busy.restated(moment.reading)
        yield from self.devices
        yield from self.pools.values()
        for op in sorted({op for op, _ in times}):
            yield GpuTime(op, times.get((op, 0), 0), times.get((op, 1), 0))
        for name in sorted({name for name, _ in busy}):
            yield GpuBusy(name, busy.get((name, 0), 0), busy.get((name, 1), 0))

    def times(self, period: Period) -> dict[tuple[int, int], int]:
        return dict(self._times[period])

    def busy(self, period: Period) -> tuple[GpuBusy, ...]:
        times = self._busy[period]
        spans = sorted((name, span) for (name, field), span in times.items() if field == 0)
        return tuple(
            GpuBusy(name, span, min(times.get((name, 1), 0), span)) for name, span in spans
        )
