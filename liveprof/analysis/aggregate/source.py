"""All that is known of one source."""

from collections.abc import Iterator

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.aggregate.allocations.allocation_sites import AllocationSiteAggregator
from liveprof.analysis.aggregate.allocations.memory import MemoryAggregator
from liveprof.analysis.aggregate.allocations.memory_account import MemoryAccountAggregator
from liveprof.analysis.aggregate.allocations.tensors import TensorAggregator
from liveprof.analysis.aggregate.calls.latency_series import LatencySeriesAggregator
from liveprof.analysis.aggregate.calls.ops import OpAggregator
from liveprof.analysis.aggregate.calls.steps import StepAggregator
from liveprof.analysis.aggregate.coverage import CoverageAggregator
from liveprof.analysis.aggregate.engines import EngineAggregator
from liveprof.analysis.aggregate.episodes import EpisodeAggregator
from liveprof.analysis.aggregate.gpu_work import GpuWorkAggregator
from liveprof.analysis.aggregate.gpus import GpuAggregator
from liveprof.analysis.aggregate.incidents import IncidentAggregator
from liveprof.analysis.aggregate.process import ProcessAggregator
from liveprof.analysis.aggregate.simulation import SimulationAggregator
from liveprof.analysis.aggregate.stacks import StackAggregator
from liveprof.analysis.aggregate.teams import TeamAggregator
from liveprof.analysis.aggregate.threads import ThreadAggregator
from liveprof.analysis.model.basics import Clock, Origin, Period
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.window import BatchContext, Meaning
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.schema import (
    HOOKS_SCOPE,
    MEMORY_SCOPE,
    PAST_SCOPE,
    PROBES_SCOPE,
    PROCESS_SCOPE,
    STACKS_SCOPE,
    Event,
)

# Each may build on the figures of those before it.
AGGREGATORS: tuple[type[Aggregator], ...] = (
    ProcessAggregator,
    EngineAggregator,
    IncidentAggregator,
    EpisodeAggregator,
    CoverageAggregator,
    OpAggregator,
    LatencySeriesAggregator,
    ThreadAggregator,
    TeamAggregator,
    StackAggregator,
    GpuWorkAggregator,
    StepAggregator,
    MemoryAggregator,
    MemoryAccountAggregator,
    TensorAggregator,
    AllocationSiteAggregator,
    GpuAggregator,
    SimulationAggregator,
)

# For a source whose definition was in a damaged part of a recording.
_UNDEFINED = e.Process(host="", pid=0, started=0, execs=0, command="(unknown)")


class Source:
    def __init__(self, source: int, start: int) -> None:
        self.id = source
        self.start = self.time = start
        self.ended: e.Ended | None = None
        self.names = Names()
        self.tables = CounterTables()
        self.definition = _UNDEFINED
        self._epochs: dict[str, int] = {}
        self._aggregators = [each(self.names, self.tables) for each in AGGREGATORS]
        self._snapshots: list[ProcessSnapshot] = []

    @property
    def ending(self) -> str | None:
        return self.ended and self.ended.reason

    def add(self, batch: Batch) -> None:
        self._snapshots = []
        context = BatchContext(batch.time, self._meaning_of(batch))
        self.names.add(batch)
        self.definition = next(iter(batch[e.Process]), self.definition)
        for aggregator in self._aggregators:
            aggregator.add(batch, context)
        self.tables.add(batch, context)
        for ended in batch[e.Ended]:
            self.ended = ended
        self.start, self.time = min(self.start, batch.time), max(self.time, batch.time)
        self.tables.advance(self.time)

    def _meaning_of(self, batch: Batch) -> Meaning:
        if batch.keyframe is None:
            return Meaning.CHANGE
        scope, epoch = batch.keyframe
        if scope == PAST_SCOPE:
            return Meaning.PAST
        is_known = self.has_had(batch.keyframe)
        self._epochs[scope] = epoch
        return Meaning.TOTAL if is_known else Meaning.BASELINE

    def has_had(self, keyframe: e.Keyframe) -> bool:
        """Whether an earlier one was of the same epoch."""
        return self._epochs.get(keyframe.scope) == keyframe.epoch

    def keyframes(self) -> list[Batch]:
        """What a reader needs who starts now."""
        return [
            self._keyframe(PROCESS_SCOPE, self.definition),
            self._keyframe(PROBES_SCOPE),
            self._keyframe(HOOKS_SCOPE, *self.names.definitions()),
            *self._keyframes_of_sampler(),
        ]

    def _keyframes_of_sampler(self) -> Iterator[Batch]:
        """The sampler never restates its counters, so no reader needs their totals."""
        for scope in (STACKS_SCOPE, MEMORY_SCOPE):
            if events := list(self._aggregated(scope)):
                yield Batch.of(self.id, self.time, [e.Keyframe(scope), *events])

    def _aggregated(self, scope: str) -> Iterator[Event]:
        return (event for each in self._aggregators for event in each.to_keyframe(scope, self.time))

    def checkpoint(self) -> list[Batch]:
        """What a reader needs to know all that we do, once it has read on for one window."""
        return [
            Batch.of(self.id, self.start, []),
            *(Batch.of(self.id, time, [event]) for time, event in self.incidents()),
            self._keyframe(PAST_SCOPE),
            *self.keyframes(),
        ]

    def incidents(self) -> Iterator[tuple[int, Event]]:
        return (each for aggregator in self._aggregators for each in aggregator.incidents())

    def _keyframe(self, scope: str, *definitions: Event) -> Batch:
        events = [
            e.Keyframe(scope, self._epochs.get(scope, 0)),
            *definitions,
            *self.tables.to_keyframe(scope),
            *self._aggregated(scope),
        ]
        return Batch.of(self.id, self.time, events)

    def snapshots(self) -> list[ProcessSnapshot]:
        """One for each clock that it has figures on."""
        if not self._snapshots:
            origin = Origin(self.id, self.definition.pid)
            metrics = {period: self._metrics(origin, period) for period in Period}
            process = ProcessSnapshot(
                origin,
                self.definition,
                self.time,
                metrics,
                Clock(self.definition.clock),
                ended=self.ended,
            )
            for aggregator in self._aggregators:
                process = aggregator.fill_process(process)
            parts = [process]
            for aggregator in self._aggregators:
                parts = [each for part in parts for each in aggregator.split_by_clock(part)]
            self._snapshots = parts
        return self._snapshots

    def _metrics(self, origin: Origin, period: Period) -> Metrics:
        metrics = Metrics(origin, period, self.tables.over(period))
        for aggregator in self._aggregators:
            metrics = aggregator.fill_metrics(metrics, self.time)
        return metrics
