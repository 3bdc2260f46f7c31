"""The findings that have lasted a while, each with its start and its end."""

from collections.abc import Iterator
from dataclasses import replace

from liveprof.analysis.aggregate.aggregator import Aggregator
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.analysis.windows.counter_table import CounterTables
from liveprof.analysis.windows.window import BatchContext
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.episodes import Episode
from liveprof.protocol.schema import PROBES_SCOPE, Event

EPISODES_KEPT = 200  # Past this, the one that has cost the least time is forgotten.


class EpisodeAggregator(Aggregator):
    def __init__(self, names: Names, tables: CounterTables) -> None:
        super().__init__(names, tables)
        self._episodes: dict[tuple[str, str, int], tuple[int, Episode]] = {}

    def add(self, batch: Batch, context: BatchContext) -> None:
        for episode in batch[Episode]:
            self._episodes[episode[:3]] = (batch.time, episode)
            if len(self._episodes) > EPISODES_KEPT:
                known = (each for _, each in self._episodes.values())
                del self._episodes[min(known, key=lambda each: each.cost(batch.time))[:3]]

    def to_keyframe(self, scope: str, now: int) -> Iterator[Event]:
        if scope == PROBES_SCOPE:
            yield from (each for _, each in self._episodes.values() if each.end is None)

    def incidents(self) -> Iterator[tuple[int, Event]]:
        yield from self._episodes.values()

    def fill_process(self, process: ProcessSnapshot) -> ProcessSnapshot:
        episodes = sorted((each for _, each in self._episodes.values()), key=lambda e: e[:3])
        if process.ending:
            episodes = [each._replace(end=each.end or process.time) for each in episodes]
        return replace(process, episodes=tuple(episodes))
