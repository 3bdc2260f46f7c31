"""A place in a recording, with the analysis of all that came before it."""

from collections import defaultdict, deque
from collections.abc import Container, Iterator

from liveprof.analysis.aggregate.source import Source
from liveprof.analysis.analysis import Analysis
from liveprof.analysis.model.snapshot import Snapshot
from liveprof.analysis.retired import RETIRED_SOURCE
from liveprof.analysis.views import time_spec
from liveprof.analysis.windows.window import WINDOW
from liveprof.formats.progress import Progress
from liveprof.formats.recording import Channel
from liveprof.formats.recording.reader import RecordingReader
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.core import Ended
from liveprof.protocol.events.simulation import Simulation

END = 2**64
NEARBY_CHUNKS = 6
CYCLE_SEARCH_STEP = 60 * SECOND
# A checkpoint has no rolling window, so a seek plays one. The last tick can be a second old.
WARM_UP = WINDOW + 2 * SECOND


class Cursor:
    """When it stands at a time, it has taken in the file up to the first later batch."""

    def __init__(self, reader: RecordingReader, only: Container[int] | None = None) -> None:
        self._reader = reader
        self._only = only
        self._ended: dict[int, Source] = {}
        self._reached = 0
        self._start_at(0, [])

    def upcoming(self) -> Batch | None:
        while not self._pending and self._next_chunk < len(self._reader):
            self._pending.extend(self._reader.batches_in(self._next_chunk))
            self._next_chunk += 1
        return self._pending[0] if self._pending else None

    def take_until(self, time: int) -> Iterator[Batch]:
        """For a caller that adds them up itself. It must not seek afterwards."""
        while (batch := self.upcoming()) and batch.time <= time:
            self._reached = max(self._reached, batch.time)
            yield self._pending.popleft()

    def neighbors(self) -> Iterator[Batch]:
        """The batches of a few chunks on either side."""
        around = range(self._next_chunk - NEARBY_CHUNKS, self._next_chunk + NEARBY_CHUNKS)
        for chunk in around:
            if 0 <= chunk < len(self._reader):
                yield from self._reader.batches_in(chunk)

    def play_to(self, time: int) -> None:
        self._add(self.take_until(time))

    def seek(self, time: int, last_seen: int | None = None) -> None:
        """Gives the state of playing from the start. `last_seen` is when `only` fell silent."""
        latest = min(time if last_seen is None else last_seen, self._reader.end) - WARM_UP
        is_behind = time < self._reached
        for chunk in self._reader.checkpoints(before=latest):
            if chunk < self._next_chunk and not is_behind:
                break
            checkpoint = self._reader.batches_in(chunk, (Channel.CHECKPOINTS,))
            if checkpoint and (made := max(batch.time for batch in checkpoint)) <= latest:
                self._start_at(chunk + 1, checkpoint)
                # It lacks the sources that have ended, and playing on may have to retire those.
                defined = {batch.source for batch in checkpoint if batch.tables}
                sources = self.analysis.sources.values()
                self._play_apart(time, [each for each in sources if each.id not in defined])
                self.play_to(time)
                self._mend_idle_sources(made, time)
                return
        if is_behind:
            self._start_at(0, [])
        self.play_to(time)

    def _start_at(self, chunk: int, checkpoint: list[Batch]) -> None:
        self.analysis = Analysis(retires=self._only is None)
        self._next_chunk = chunk
        self._pending: deque[Batch] = deque()
        self._reached = max((batch.time for batch in checkpoint), default=0)
        if checkpoint:
            self.analysis.add_checkpoint(self._reader.past_before(chunk - 1, self._only))
        self._ended_earlier = {each.id for each in self.analysis.sources.values() if each.ending}
        # One that the checkpoint does not name has ended in its part, and has been summed up there.
        named = {batch.source for batch in checkpoint} | self._ended_earlier
        for source in [each for each in self.analysis.sources.values() if each.id not in named]:
            self.analysis.add(Batch.of(source.id, source.time, [Ended("exit")]))
            self._ended_earlier.add(source.id)
        self.analysis.add_checkpoint(filter(self._is_wanted, checkpoint))

    def _is_wanted(self, batch: Batch) -> bool:
        return self._only is None or batch.source in self._only

    def _add(self, batches: Iterator[Batch]) -> None:
        for batch in filter(self._is_wanted, batches):
            self.analysis.add(batch)

    def _mend_idle_sources(self, checkpoint_time: int, time: int) -> None:
        """A silent source keeps its last window, and that began before the checkpoint."""
        self._play_apart(
            time,
            [
                each
                for each in self.analysis.sources.values()
                if each.start <= checkpoint_time > each.time - WINDOW and each.id != RETIRED_SOURCE
            ],
        )

    def _play_apart(self, time: int, stale: list[Source]) -> None:
        """Replaces these sources by what playing their own last batches gives."""
        sources = self.analysis.sources
        groups: dict[int, dict[int, int]] = defaultdict(dict)
        stale = [each for each in stale if each.id not in self._ended_earlier]
        for source in stale if self._only is None else ():
            if (mended := self._ended.get(source.id)) and mended.time == source.time:
                sources[source.id] = mended
            else:  # Workers end together, and are played together.
                groups[source.time // WINDOW][source.id] = source.time
        for ends in groups.values():
            apart = Cursor(self._reader, ends)
            apart.seek(min(time, max(ends.values()) + WINDOW), last_seen=min(ends.values()))
            sources |= apart.analysis.sources
            self._ended |= {n: each for n, each in apart.analysis.sources.items() if each.ending}
        self._ended = {n: each for n, each in self._ended.items() if n in sources}


def totals_of(reader: RecordingReader) -> Snapshot:
    cursor = Cursor(reader)
    cursor.seek(END)
    return cursor.analysis.snapshot()


def totals_of_each_process(reader: RecordingReader, progress: Progress) -> Snapshot:
    """However many there are. It reads the whole file if it must."""
    totals = totals_of(reader)
    if any(process.retired for process in totals.everything):
        return Analysis.of(reader.batches(progress), retires=False).snapshot()
    return totals


def time_of_spec(reader: RecordingReader, whole: Snapshot, text: str) -> int:
    def time_at_cycle(cycle: int) -> int:
        """The time of the last batch that has not passed this cycle."""
        cursor, low, high = Cursor(reader), whole.start, whole.end + 1
        while high - low > CYCLE_SEARCH_STEP:
            cursor.seek(middle := (low + high) // 2)
            low, high = (
                (middle, high) if cursor.analysis.snapshot().clock.now <= cycle else (low, middle)
            )
        cursor.seek(low)
        for batch in cursor.take_until(high):
            if any(state.cycle > cycle for state in batch[Simulation]):
                return min(low, batch.time - 1)  # An earlier batch can have the same time.
            low = max(low, batch.time)
        return low

    return time_spec.time_of(text, whole, time_at_cycle)


def totals_between(reader: RecordingReader, start: int, end: int, progress: Progress) -> Snapshot:
    """Of the ticks that ended after `start`, and by `end`."""
    cursor = Cursor(reader)
    cursor.seek(start)
    analysis = Analysis.of(cursor.analysis.keyframes())
    for batch in cursor.take_until(end):
        analysis.add(batch)
        progress("Adding up", (batch.time - start) / (end - start or 1))
    return analysis.snapshot()
