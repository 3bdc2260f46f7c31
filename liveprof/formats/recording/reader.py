"""Reads batches from any place in a recording, and keeps track of what it lacks."""

import itertools
import threading
from collections import abc
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from liveprof.analysis.model.snapshot import CaptureRow
from liveprof.formats.progress import Progress, quietly
from liveprof.formats.recording import Channel, Label
from liveprof.formats.recording.container import Chunk, Container, DamageError, IndexEntry
from liveprof.protocol import codec
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND
from liveprof.text import formatting, times

LEAST_PAUSE = 4 * SECOND

STREAM = (Channel.CHANGES, Channel.KEYFRAMES)
_LAST_CHUNKS = 4
_PLACES_NAMED = 5


class RecordingReader:
    """Chunks go by their number. One that is damaged reads as empty."""

    def __init__(self, file: BinaryIO, name: str, known_problems: Sequence[str] = ()) -> None:
        self.name = name
        self._known_problems = known_problems
        self._container = Container(file, name)
        self._reading = threading.Lock()  # Captures are loaded off the screen's thread.
        self._damaged: set[int] = set()

    def __len__(self) -> int:
        return len(self.chunks)

    @property
    def chunks(self) -> Sequence[Chunk]:
        return self._container.chunks

    @property
    def index(self) -> Sequence[IndexEntry]:
        return self._container.index

    @property
    def label(self) -> Label:
        return self._container.label

    @property
    def is_finished(self) -> bool:
        return self._container.is_finished

    @property
    def is_rewritten(self) -> bool:
        """Whether another MCAP tool has laid it out. Only `rewritten.batches` reads such a file."""
        return self._container.is_rewritten

    @property
    def start(self) -> int:
        """About the time of its first batch."""
        return self.chunks[0].start if self.chunks else 0

    @property
    def end(self) -> int:
        """About the time of its last batch."""
        return max((chunk.time for chunk in self.chunks[-_LAST_CHUNKS:]), default=0)

    def refresh(self) -> None:
        with self._reading:
            self._container.refresh()

    def verify(self, progress: Progress = quietly) -> None:
        """Looks for damage everywhere. Otherwise, `problems` only has what reading has met."""
        for chunk in range(len(self)):
            self.messages_in(chunk)
            progress("Checking", chunk / len(self))

    @property
    def damage(self) -> str | None:
        if not (places := sorted({*self._damaged, *self._container.gaps})):
            return None
        after = dict.fromkeys(map(self._time_before, places[:_PLACES_NAMED]))
        return (
            f"{formatting.counted(len(places), 'damaged part')} of the file could not be read, "
            f"after {', '.join(after)}{' and later' if len(places) > _PLACES_NAMED else ''}."
        )

    @property
    def problems(self) -> list[str]:
        found = [*self._known_problems, *filter(None, [self.damage])]
        if not self.is_finished:
            found.append(
                f"The file ends at {self._time_before(len(self))}. It was cut short, or is still "
                "being written."
            )
        return found

    @property
    def pauses(self) -> list[tuple[int, int]]:
        """The stretches of time in which a live recorder wrote nothing."""
        pairs = itertools.pairwise(self.chunks if self.label.recorder else ())
        return [
            (a.time, b.time) for a, b in pairs if b.time - a.time > LEAST_PAUSE > b.time - b.start
        ]

    def past_before(self, chunk: int, only: abc.Container[int] | None = None) -> list[Batch]:
        """What a checkpoint in this chunk leaves out, of these sources. One file has no past."""
        return []

    def batches_in(self, chunk: int, channels: tuple[Channel, ...] = STREAM) -> list[Batch]:
        try:
            return [
                codec.decode_batch(message)
                for channel, content in self.messages_in(chunk)
                if channel in channels
                for message in _batch_messages(channel, codec.unpack(content))
            ]
        except codec.ProtocolError:
            self._damaged.add(chunk)
            return []

    def batches(self, progress: Progress = quietly) -> Iterator[Batch]:
        """All that was recorded, with the calls of captures and the blocks of requests."""
        for chunk in range(len(self)):
            yield from self.batches_in(chunk, (*STREAM, Channel.CALLS, Channel.REQUESTS))
            progress("Reading", chunk / len(self))

    def checkpoints(self, before: int) -> list[int]:
        """The chunks that should have one from before this time, the latest first."""
        index = reversed(self.index)
        return [e.chunk for e in index if e.channel == Channel.CHECKPOINTS and e.time <= before]

    def calls_of(self, capture: CaptureRow) -> Iterator[Batch]:
        for entry in list(self.index):
            if (entry.channel, entry.time) == (Channel.CALLS, capture.time):
                batches = self.batches_in(entry.chunk, (Channel.CALLS,))
                yield from (batch for batch in batches if batch.source == capture.source)

    def chunks_of_requests(self) -> list[int]:
        """Each has one block of a simulation's requests. A growing file only adds to the list."""
        return [each.chunk for each in list(self.index) if each.channel == Channel.REQUESTS]

    def messages_in(self, chunk: int) -> list[tuple[int, bytes]]:
        try:
            with self._reading:
                return self._container.messages(chunk)
        except DamageError:
            self._damaged.add(chunk)
            return []

    def _time_before(self, chunk: int) -> str:
        return times.offset(self.chunks[chunk - 1].time - self.chunks[0].time if chunk else 0)


def _batch_messages(channel: int, message: dict[str, Any]) -> tuple[Any, ...]:
    batches = message.get("batches") if channel == Channel.CHECKPOINTS else (message,)
    if type(batches) is not tuple:
        raise codec.ProtocolError("a checkpoint has no batches")
    return batches
