"""The stack samples of the whole run over time, so that the screen can show any stretch of it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from liveprof.monitor.recording.recent import decoded
from liveprof.protocol import codec, merging
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.stacks import SampleRounds, StackTime

MAX_SLICES = 400  # For each process. Past this, short ones of the older half are merged.
MAX_BYTES = 32 << 20  # Past this, the process that has been silent the longest is forgotten.
MAX_BYTES_OF_ONE = MAX_BYTES // 8

_KINDS: tuple[Any, ...] = (SampleRounds, StackTime)


class _Slice(NamedTuple):
    start: int
    end: int
    content: bytes  # An encoded batch.


class StackHistory:
    """The last 200 seconds are kept by the second, and all earlier time in 200 even slices."""

    def __init__(self) -> None:
        self._slices: dict[int, list[_Slice]] = {}  # By source, the least recently sampled first.
        self._sizes: dict[int, int] = defaultdict(int)

    def add(self, batch: Batch) -> None:
        if SampleRounds not in batch:
            return
        source = batch.source
        slices = self._slices[source] = self._slices.pop(source, [])
        slices.append(_slice_of([batch]))
        self._sizes[source] += len(slices[-1].content)
        while len(slices) > MAX_SLICES or (
            len(slices) > 3 and self._sizes[source] > MAX_BYTES_OF_ONE
        ):
            first = min(range(len(slices) // 2), key=lambda n: slices[n + 1].end - slices[n].start)
            pair = [each.content for each in slices[first : first + 2]]
            slices[first : first + 2] = [_slice_of(list(decoded(pair)))]
            self._sizes[source] += len(slices[first].content) - sum(map(len, pair))
        while sum(self._sizes.values()) > MAX_BYTES:
            del self._sizes[oldest := next(iter(self._slices))], self._slices[oldest]

    def between(self, start: int, end: int) -> Iterator[Batch]:
        """The slices that have over half of that time, or lie half within it."""
        return decoded(
            each.content
            for slices in self._slices.values()
            for each in slices
            if 2 * (min(end, each.end) - max(start, each.start))
            >= min(each.end - each.start, end - start)
        )


def _slice_of(batches: list[Batch]) -> _Slice:
    tables = {
        kind: rows
        for kind in _KINDS
        if (rows := merging.combined(kind, (row for batch in batches for row in batch[kind])))
    }
    last = batches[-1]
    content = codec.encode_batch(Batch(last.source, last.time, tables))
    return _Slice(last.time - tables[SampleRounds][0].duration, last.time, content)
