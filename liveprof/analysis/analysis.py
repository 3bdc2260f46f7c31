from collections.abc import Iterable, Sequence
from dataclasses import replace

from liveprof.analysis.aggregate.gpus import gpus_of
from liveprof.analysis.aggregate.source import SourceAggregator
from liveprof.analysis.model.snapshot import Period, ProcessSnapshot, Snapshot
from liveprof.analysis.views.workers import labels_of
from liveprof.protocol.batch import Batch


class Analysis:
    """Takes batches from any number of sources, live or recorded, and gives snapshots."""

    def __init__(self) -> None:
        self.sources: dict[int, SourceAggregator] = {}

    @classmethod
    def of(cls, batches: Iterable[Batch]) -> "Analysis":
        analysis = cls()
        for batch in batches:
            analysis.add(batch)
        return analysis

    def add(self, batch: Batch) -> None:
        if batch.source not in self.sources:
            self.sources[batch.source] = SourceAggregator(batch.source, batch.time)
        self.sources[batch.source].add(batch)

    def keyframes(self) -> list[Batch]:
        """Opens a stream that goes on from here, and whose totals start at zero."""
        living = (fold for fold in self.sources.values() if not fold.ending)
        return [batch for fold in living for batch in fold.keyframes()]

    def checkpoint(self) -> list[Batch]:
        """Stands for all the batches so far. Of a source that has ended, it only says when."""
        return [batch for fold in self.sources.values() for batch in fold.checkpoint()]

    def snapshot(self) -> Snapshot:
        folds = [fold for _, fold in sorted(self.sources.items())]
        start = min((fold.start for fold in folds), default=0)
        end = max((fold.time for fold in folds), default=0)
        processes = [fold.snapshot() for fold in folds]
        if not (best := max(map(_detail_of_simulation, processes), default=0)):
            return _snapshot_of(start, end, processes)
        # A simulator's own calls tell more than its log.
        simulated = [each for each in processes if _detail_of_simulation(each) == best]
        others = _worth_showing([fold.snapshot_on_host() for fold in folds], processes)
        beside = _snapshot_of(start, end, others) if others else None
        return replace(_snapshot_of(start, end, simulated), beside=beside)


def _snapshot_of(start: int, end: int, processes: Sequence[ProcessSnapshot]) -> Snapshot:
    processes = _without_needless_notices(processes)
    return Snapshot(start, end, tuple(processes), gpus_of(processes), labels_of(processes))


def _worth_showing(
    on_host: Sequence[ProcessSnapshot], processes: Sequence[ProcessSnapshot]
) -> list[ProcessSnapshot]:
    """A simulator itself, or a wrapper around another process, is only if it has calls too."""
    implied = {(each.definition.host, each.origin.pid) for each in processes if each.simulation}
    implied |= {(each.definition.host, each.definition.parent) for each in processes}
    return [
        each
        for each in on_host
        if (each.definition.host, each.origin.pid) not in implied
        or each.metrics[Period.TOTAL].ops
        or each.metrics[Period.TOTAL].spans
    ]


def _detail_of_simulation(process: ProcessSnapshot) -> int:
    is_called = any(engine.name == "simulator" for engine in process.engines)
    return 1 + is_called if process.simulation else 0


def _without_needless_notices(processes: Sequence[ProcessSnapshot]) -> list[ProcessSnapshot]:
    """That a wrapper or a helper lacks an engine or a function is no news when another has it."""
    settled = {"engine" for each in processes if each.engines} | {
        f"function {span.times.name}"
        for each in processes
        for span in each.metrics[Period.TOTAL].spans
        if span.kind == "function"
    }
    return [
        replace(each, notices=tuple(n for n in each.notices if n.topic not in settled))
        for each in processes
    ]
