"""Reads batches from any place in a recording, and keeps track of what it lacks."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from liveprof.analysis.model.snapshot import CaptureRow
from liveprof.formats.progress import Progress, quietly
from liveprof.formats.recording import Channel
from liveprof.formats.recording.container import Container, DamageError
from liveprof.protocol import codec
from liveprof.protocol.batch import Batch
from liveprof.text import formatting

_STREAM = (Channel.CHANGES, Channel.KEYFRAMES)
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
        return len(self._container.chunks)

    @property
    def is_finished(self) -> bool:
        return self._container.is_finished

    @property
    def is_rewritten(self) -> bool:
        """Whether another MCAP tool has laid it out. Only `rewritten.batches` reads such a file."""
        return self._container.is_rewritten

    @property
    def end(self) -> int:
        """About the time of its last batch."""
        return max((chunk.time for chunk in self._container.chunks[-_LAST_CHUNKS:]), default=0)

    def refresh(self) -> None:
        with self._reading:
            self._container.refresh()

    def verify(self, progress: Progress = quietly) -> None:
        """Looks for damage everywhere. Otherwise, `problems` only has what reading has met."""
        for chunk in range(len(self)):
            self._messages(chunk)
            progress("Checking", chunk / len(self))

    @property
    def problems(self) -> list[str]:
        found = list(self._known_problems)
        if places := sorted({*self._damaged, *self._container.gaps}):
            times = dict.fromkeys(map(self._time_before, places[:_PLACES_NAMED]))
            found.append(
                f"{formatting.counted(len(places), 'damaged part')} of the file could not be read, "
                f"after {', '.join(times)}{' and later' if len(places) > _PLACES_NAMED else ''}."
            )
        if not self.is_finished:
            found.append(
                f"The file ends at {self._time_before(len(self))}. It was cut short, or is still "
                "being written."
            )
        return found

    def batches_in(self, chunk: int, channels: tuple[Channel, ...] = _STREAM) -> list[Batch]:
        try:
            return [
                codec.decode_batch(message)
                for channel, content in self._messages(chunk)
                if channel in channels
                for message in _batch_messages(channel, codec.unpack(content))
            ]
        except codec.ProtocolError:
            self._damaged.add(chunk)
            return []

    def batches(self, progress: Progress = quietly) -> Iterator[Batch]:
        """All that was recorded, with the calls of captures and the blocks of requests."""
        for chunk in range(len(self)):
            yield from self.batches_in(chunk, (*_STREAM, Channel.CALLS, Channel.REQUESTS))
            progress("Reading", chunk / len(self))

    def checkpoints(self, before: int) -> list[int]:
        """The chunks that should have one from before this time, the latest first."""
        index = reversed(self._container.index)
        return [e.chunk for e in index if e.channel == Channel.CHECKPOINTS and e.time <= before]

    def calls_of(self, capture: CaptureRow) -> Iterator[Batch]:
        for entry in list(self._container.index):
            if (entry.channel, entry.time) == (Channel.CALLS, capture.time):
                batches = self.batches_in(entry.chunk, (Channel.CALLS,))
                yield from (batch for batch in batches if batch.source == capture.source)

    def chunks_of_requests(self) -> list[int]:
        """Each has one block of a simulation's requests. A growing file only adds to the list."""
        return [
            each.chunk for each in list(self._container.index) if each.channel == Channel.REQUESTS
        ]

    def _messages(self, chunk: int) -> list[tuple[int, bytes]]:
        try:
            with self._reading:
                return self._container.messages(chunk)
        except DamageError:
            self._damaged.add(chunk)
            return []

    def _time_before(self, chunk: int) -> str:
        chunks = self._container.chunks
        return formatting.clock_time(
            max(chunks[chunk - 1].time - chunks[0].time, 0) if chunk else 0
        )


def _batch_messages(channel: int, message: dict[str, Any]) -> tuple[Any, ...]:
    batches = message.get("batches") if channel == Channel.CHECKPOINTS else (message,)
    if type(batches) is not tuple:
        raise codec.ProtocolError("a checkpoint has no batches")
    return batches
