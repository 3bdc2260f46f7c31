from liveprof.analysis.snapshot import Snapshot
from liveprof.analysis.source import SourceFold
from liveprof.protocol.batch import Batch


class Analysis:
    """Takes batches from any number of sources, live or recorded, and gives snapshots."""

    def __init__(self) -> None:
        self._sources: dict[int, SourceFold] = {}
        self._start: int | None = None
        self._end = 0

    def add(self, batch: Batch) -> None:
        if batch.source not in self._sources:
            self._sources[batch.source] = SourceFold(batch.source)
        self._sources[batch.source].add(batch)
        self._start = batch.time if self._start is None else min(self._start, batch.time)
        self._end = max(self._end, batch.time)

    def snapshot(self) -> Snapshot:
        processes = tuple(fold.snapshot() for _, fold in sorted(self._sources.items()))
        return Snapshot(self._start or 0, self._end, processes)
