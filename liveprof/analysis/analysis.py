from collections.abc import Iterable

from liveprof.analysis import retired
from liveprof.analysis.aggregate.source import Source
from liveprof.analysis.model.snapshot import Snapshot
from liveprof.analysis.retired import RETIRED_SOURCE
from liveprof.analysis.views.run import snapshot_of
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import Ended

MAX_ENDED = 512  # Ended sources that keep rows of their own. Older ones are summed up.
_LOADER_WITH_WORKERS = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"


class Analysis:
    """Takes batches from any number of sources, live or recorded, and gives snapshots."""

    def __init__(self, *, retires: bool = True) -> None:
        self.sources: dict[int, Source] = {}
        self._retires = retires

    @classmethod
    def of(cls, batches: Iterable[Batch], *, retires: bool = True) -> "Analysis":
        analysis = cls(retires=retires)
        for batch in batches:
            analysis.add(batch)
        return analysis

    def add(self, batch: Batch) -> None:
        self._source(batch.source, batch.time).add(batch)
        if Ended in batch and self._retires:
            self._retire_replaced_loaders(self.sources[batch.source])
            self._retire_the_oldest()

    def add_checkpoint(self, batches: Iterable[Batch]) -> None:
        """It may follow that of an earlier file, whose sum of ended sources has other ids."""
        batches = list(batches)
        of_sum = [each for each in batches if each.source == RETIRED_SOURCE]
        if of_sum and (total := self.sources.get(RETIRED_SOURCE)):
            retired.add_to(total, Analysis.of(of_sum).sources[RETIRED_SOURCE], is_loader=False)
            of_sum = []
        for batch in (*of_sum, *(each for each in batches if each.source != RETIRED_SOURCE)):
            self.add(batch)

    def _source(self, source: int, start: int) -> Source:
        if source not in self.sources:
            self.sources[source] = Source(source, start)
        return self.sources[source]

    def _retire_the_oldest(self) -> None:
        # The first source stays, since it also carries what is about no one process.
        spared = (min(self.sources), RETIRED_SOURCE)
        ended = [each for each in self.sources.values() if each.ending and each.id not in spared]
        for source in sorted(ended, key=lambda each: (each.time, each.id))[:-MAX_ENDED]:
            if not any(each.clock.is_virtual for each in source.snapshots()):
                self._retire(source)

    def _retire_replaced_loaders(self, latest: Source) -> None:
        """A DataLoader may start new workers for each epoch. Only the last of them keep rows."""
        host, parent = latest.definition.host, latest.definition.parent
        local = [each for each in self.sources.values() if each.definition.host == host]
        parents = (each for each in local if parent and each.definition.pid == parent)
        if not any(each.names.has_op(_LOADER_WITH_WORKERS) for each in parents):
            return
        for each in local:
            is_replaced = (
                each.definition.parent == parent and each.ending and each.time < latest.start
            )
            if is_replaced and each.id != min(self.sources) and retired.may_be_a_loader(each):
                self._retire(each, is_loader=True)

    def _retire(self, source: Source, *, is_loader: bool = False) -> None:
        retired.add_to(self._source(RETIRED_SOURCE, source.start), source, is_loader=is_loader)
        del self.sources[source.id]

    def keyframes(self) -> list[Batch]:
        """Opens a stream that goes on from here, and whose totals start at zero."""
        living = (source for source in self.sources.values() if not source.ending)
        return [batch for source in living for batch in source.keyframes()]

    def checkpoint(self) -> list[Batch]:
        """Stands for all the batches so far. Of a source that has ended, it only says when."""
        batches: list[Batch] = []
        for source in self.sources.values():
            if source.id == RETIRED_SOURCE:
                batches += (*source.checkpoint(), Batch.of(source.id, source.time, [Ended("exit")]))
            else:
                batches += (
                    [Batch(source.id, source.time, {})] if source.ending else source.checkpoint()
                )
        return batches

    def snapshot(self) -> Snapshot:
        sources = [source for _, source in sorted(self.sources.items())]
        start = min((source.start for source in sources), default=0)
        end = max((source.time for source in sources), default=0)
        return snapshot_of(start, end, [each for source in sources for each in source.snapshots()])
