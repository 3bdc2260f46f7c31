"""Reads the parts of a rotated recording as one.

Each part's checkpoints have only its own totals. So a seek begins with the *past* of that part:
batches that stand for all the parts before it.
"""

import bisect
import contextlib
import itertools
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from liveprof.analysis.aggregate.source import Source
from liveprof.analysis.analysis import Analysis
from liveprof.analysis.retired import RETIRED_SOURCE
from liveprof.errors import LiveprofError
from liveprof.formats.recording import Channel, Label, parts
from liveprof.formats.recording.container import Chunk, IndexEntry
from liveprof.formats.recording.cursor import END, Cursor
from liveprof.formats.recording.reader import LEAST_PAUSE, STREAM, RecordingReader
from liveprof.protocol import codec
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import Ended, Keyframe
from liveprof.text import times

MAX_PARTS = 800  # Each stays open, since a recorder may delete it meanwhile.
SOURCES_PER_RECORDER = 10**7  # A recorder that is started again numbers its sources anew.
SEARCH_SECONDS = 5.0
_EPOCH_OF_NO_SOURCE = 1 << 63


@dataclass
class _Part:
    reader: RecordingReader
    first_chunk: int
    first_source: int
    is_restart: bool
    past: dict[int, "_Summary"] | None = None  # By source.


class _Summary(NamedTuple):
    """Of one source. The parts after its end all share one."""

    is_ended: bool
    batches: list[bytes]


class SeriesReader(RecordingReader):
    def __init__(self, paths: Sequence[Path], files: contextlib.ExitStack) -> None:
        if len(paths) > MAX_PARTS:
            raise LiveprofError(
                f"{paths[0]} has {len(paths):,} parts, and liveprof opens {MAX_PARTS} at most. "
                "Move some to another folder, or open one with --alone."
            )
        self.name = str(paths[0])
        self._files = files
        self._parts: list[_Part] = []
        self._chunks: list[Chunk] = []
        self._index: list[IndexEntry] = []
        self._earlier = Analysis()  # Of all the parts before the last one whose past is known.
        self._next_search = 0.0
        for path in paths:
            self._open(path)

    def _open(self, path: Path) -> None:
        reader = RecordingReader(self._files.enter_context(path.open("rb")), str(path))
        last = self._parts[-1] if self._parts else None
        is_restart = last is not None and last.reader.label.recorder != reader.label.recorder
        first_source = last.first_source + SOURCES_PER_RECORDER * is_restart if last else 0
        self._parts.append(_Part(reader, len(self._chunks), first_source, is_restart))
        self._take_new_chunks()

    def _take_new_chunks(self) -> None:
        last = self._parts[-1]
        self._chunks += last.reader.chunks[len(self._chunks) - last.first_chunk :]
        known = len(self._index) - sum(len(each.reader.index) for each in self._parts[:-1])
        self._index += (
            each._replace(chunk=each.chunk + last.first_chunk) for each in last.reader.index[known:]
        )

    @property
    def chunks(self) -> Sequence[Chunk]:
        return self._chunks

    @property
    def index(self) -> Sequence[IndexEntry]:
        return self._index

    @property
    def label(self) -> Label:
        return self._parts[0].reader.label

    @property
    def is_finished(self) -> bool:
        return self._parts[-1].reader.is_finished

    @property
    def is_rewritten(self) -> bool:
        return False

    def refresh(self) -> None:
        last = self._parts[-1].reader
        last.refresh()
        self._take_new_chunks()
        # A recorder that was killed leaves its last part unfinished, and may be started again.
        is_due = last.is_finished or time.monotonic() >= self._next_search
        if is_due and len(self._parts) < MAX_PARTS:
            self._next_search = time.monotonic() + SEARCH_SECONDS
            series = parts.series_of(Path(last.name))
            for path in series[series.index(Path(last.name)) + 1 :][:1]:
                last.refresh()
                self._take_new_chunks()
                self._open(path)
                self._next_search = 0
                self.refresh()

    @property
    def damage(self) -> str | None:
        readers = (each.reader for each in self._parts)
        return " ".join(f"{r.name}: {r.damage}" for r in readers if r.damage) or None

    @property
    def problems(self) -> list[str]:
        found = [*filter(None, [self.damage])]
        filled = [each for each in self._parts if len(each.reader)]
        for earlier, later in itertools.pairwise(filled):
            end, start = earlier.reader.end, later.reader.start
            if later.is_restart or start - end > LEAST_PAUSE:
                found.append(
                    f"Nothing is recorded from {times.stretch(end, max(start, end), self.start)}, "
                    f"before {later.reader.name}."
                )
        if not self.is_finished:
            found.append(
                f"The recording ends at {times.moment(self.end, self.start)}. It was cut short, or "
                "is still being written."
            )
        return found

    def _number_of_part(self, chunk: int) -> int:
        return bisect.bisect(self._parts, chunk, key=lambda each: each.first_chunk) - 1

    def messages_in(self, chunk: int) -> list[tuple[int, bytes]]:
        part = self._parts[self._number_of_part(chunk)]
        return part.reader.messages_in(chunk - part.first_chunk)

    def batches_in(self, chunk: int, channels: tuple[Channel, ...] = STREAM) -> list[Batch]:
        number = self._number_of_part(chunk)
        part = self._parts[number]
        batches = list(
            _renumbered(part, part.reader.batches_in(chunk - part.first_chunk, channels))
        )
        is_first = number and chunk == part.first_chunk and Channel.CHANGES in channels
        if (
            is_first
            and self._parts[self._number_of_part(chunk - 1)].first_source < part.first_source
        ):
            # The recorder before may have been killed, and could not say that it had left.
            batches[:0] = (each for each in self.past_before(chunk) if _is_left_behind(each))
        return batches

    def past_before(self, chunk: int, only: Container[int] | None = None) -> list[Batch]:
        number = self._number_of_part(chunk)
        for earlier, later in itertools.pairwise(self._parts[: number + 1]):
            if later.past is None:
                later.past = self._past_after(earlier, later)
        return [
            codec.decode_batch(codec.unpack(each))
            for source, summary in (self._parts[number].past or {}).items()
            if only is None or source in only
            for each in summary.batches
        ]

    def _past_after(self, earlier: _Part, later: _Part) -> dict[int, _Summary]:
        alone, analysis = Cursor(earlier.reader), self._earlier
        alone.seek(END)
        sources = alone.analysis.sources.values()
        batches = (
            each for source in sources for each in _summary_of(source, later.first_chunk + 1)
        )
        analysis.add_checkpoint(_renumbered(earlier, batches))
        seen = {each.id + earlier.first_source for each in sources}
        for source in list(analysis.sources.values()):
            if not source.ending and (later.is_restart or (seen and source.id not in seen)):
                reason = "detach" if source.id in seen or not seen else "exit"
                analysis.add(Batch.of(source.id, source.time, [Ended(reason)]))
        settled = {
            source: summary
            for source, summary in (earlier.past or {}).items()
            if summary.is_ended and source != RETIRED_SOURCE
        }
        return {
            each.id: settled.get(each.id)
            or _Summary(bool(each.ending), list(map(codec.encode_batch, _summary_of(each, 0))))
            for each in analysis.sources.values()
        }


def _is_left_behind(batch: Batch) -> bool:
    return any(each.reason == "detach" for each in batch[Ended])


def _renumbered(part: _Part, batches: Iterable[Batch]) -> Iterator[Batch]:
    for batch in batches:
        is_kept = not part.first_source or batch.source == RETIRED_SOURCE
        yield batch if is_kept else replace(batch, source=batch.source + part.first_source)


def _summary_of(source: Source, tag: int) -> Iterator[Batch]:
    """Like its checkpoint, but in full even if it has ended.

    The tag gives its keyframes an epoch of their own, so that later ones add nothing to the totals.
    """
    for batch in source.checkpoint():
        if keyframe := batch.keyframe:
            own = [keyframe._replace(epoch=_EPOCH_OF_NO_SOURCE + tag)]
            batch = replace(batch, tables={**batch.tables, Keyframe: own})
        yield batch
    if source.ended:
        yield Batch.of(source.id, source.time, [source.ended])
