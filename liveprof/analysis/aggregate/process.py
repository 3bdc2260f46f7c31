"""What is read of a process from outside: what it is, its host, and its resources."""

from collections.abc import Iterator
from dataclasses import replace

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.time_series import TimeSeries
from liveprof.analysis.windows.window import BatchContext, Meaning
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events.limits import Limits
from liveprof.protocol.schema import PAST_SCOPE, PROCESS_SCOPE, Event


class ProcessAggregator(Aggregator):
    def __init__(self, names: Names, tables: CounterTables) -> None:
        super().__init__(names, tables)
        self._host = e.Host()
        self._gpus: tuple[e.Gpu, ...] = ()
        self._resources: e.Resources | None = None
        self._limits: Limits | None = None
        self._neighbors: tuple[e.Neighbor, ...] = ()
        self._resident, self._shm = TimeSeries(), TimeSeries()

    def add(self, batch: Batch, context: BatchContext) -> None:
        for host in batch[e.Host]:
            self._host, self._gpus = host, tuple(batch[e.Gpu])
        for limits in batch[Limits]:
            self._limits = limits
        if e.ProcessTimes not in batch:
            return
        for resources in batch[e.Resources]:
            self._resources, self._neighbors = resources, tuple(batch[e.Neighbor])
            if resources.resident is not None and context.meaning is Meaning.CHANGE:
                self._resident.add(batch.time, resources.resident)
            if resources.shm_used and context.meaning is Meaning.CHANGE:
                self._shm.add(batch.time, resources.shm_used)
        for saved in batch[e.SavedSeries]:
            if saved.level == "resident":
                self._resident.restore(saved, batch.time)
            elif saved.level == "shm":
                self._shm.restore(saved, batch.time)

    def to_keyframe(self, scope: str, now: int) -> Iterator[Event]:
        if scope == PROCESS_SCOPE:
            yield from (self._host, *self._gpus, *filter(None, [self._resources, self._limits]))
            yield from self._neighbors
        elif scope == PAST_SCOPE:
            yield self._resident.save("resident", "", now)
            yield self._shm.save("shm", "", now)

    def fill_metrics(self, metrics: Metrics, now: int) -> Metrics:
        watched = metrics.counters.sum(e.ProcessTimes, "duration")
        running, periods, throttled, stalled = (
            metrics.counters.sum_if_known(e.ProcessTimes, name)
            for name in ("running", "periods", "throttled_periods", "memory_stalled")
        )
        return replace(
            metrics,
            watched=watched,
            cpu=running / watched if watched and running is not None else None,
            throttled=throttled / periods if periods and throttled is not None else None,
            memory_stalled=min(stalled / watched, 1) if watched and stalled is not None else None,
            resident_history=self._resident.values(metrics.period),
            resident_growth=self._resident.growth(metrics.period, now),
        )

    def fill_process(self, process: ProcessSnapshot) -> ProcessSnapshot:
        return replace(
            process,
            host=self._host,
            gpus=self._gpus,
            resources=self._resources,
            limits=self._limits,
            busy_neighbors=self._neighbors,
            resident_series=self._resident.series(),
            shm_series=self._shm.series(),
        )
