from dataclasses import replace

from liveprof.analysis.snapshot import ProcessSnapshot, Snapshot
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
        if any(process.engines for process in processes):
            processes = tuple(map(_without_engine_notice, processes))
        return Snapshot(self._start or 0, self._end, processes)


def _without_engine_notice(process: ProcessSnapshot) -> ProcessSnapshot:
    """That a wrapper has no engine is no news when the program beneath it has."""
    return replace(process, notices=tuple(n for n in process.notices if n.topic != "engine"))
