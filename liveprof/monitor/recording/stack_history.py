"""The stack samples of the whole run over time, so that the screen can show any stretch of it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from liveprof.monitor.recording.recent import decoded
from liveprof.protocol import codec, merging
from liveprof.protocol.batch import Batch
from liveprof.protocol.stacks import SampleRounds, StackTime

MAX_SLICES = 400  # For each process. Past this, the older half is merged in pairs.
MAX_BYTES = 32 << 20  # Past this, the process that has been silent the longest is forgotten.
MAX_BYTES_OF_ONE = MAX_BYTES // 8

_KINDS: tuple[Any, ...] = (SampleRounds, StackTime)


class StackHistory:
    """The last 200 seconds are kept by the second, and older times ever more coarsely."""

    def __init__(self) -> None:
        # By source, the least recently sampled first: each slice's middle, and its encoded batch.
        self._slices: dict[int, list[tuple[int, bytes]]] = {}
        self._sizes: dict[int, int] = defaultdict(int)

    def add(self, batch: Batch) -> None:
        if SampleRounds not in batch:
            return
        source = batch.source
        slices = self._slices[source] = self._slices.pop(source, [])
        slices.append(_slice_of([batch]))
        self._sizes[source] += len(slices[-1][1])
        if len(slices) > MAX_SLICES or self._sizes[source] > MAX_BYTES_OF_ONE:
            older = [content for _, content in slices[: len(slices) // 4 * 2]]
            pairs = zip(older[::2], older[1::2], strict=True)
            slices[: len(older)] = [_slice_of(list(decoded(pair))) for pair in pairs]
            self._sizes[source] = sum(len(content) for _, content in slices)
        while sum(self._sizes.values()) > MAX_BYTES:
            del self._sizes[oldest := next(iter(self._slices))], self._slices[oldest]

    def between(self, start: int, end: int) -> Iterator[Batch]:
        """The slices whose middle lies in that time."""
        slices = (each for own in self._slices.values() for each in own)
        return decoded(content for middle, content in slices if start <= middle <= end)


def _slice_of(batches: list[Batch]) -> tuple[int, bytes]:
    tables = {
        kind: rows
        for kind in _KINDS
        if (rows := merging.combined(kind, (row for batch in batches for row in batch[kind])))
    }
    last = batches[-1]
    middle = last.time - tables[SampleRounds][0].duration // 2
    return middle, codec.encode_batch(Batch(last.source, last.time, tables))
