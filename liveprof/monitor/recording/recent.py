"""The last minute or two of the stream, for a recording that is started late."""

from collections import deque
from collections.abc import Iterable, Iterator

from liveprof.analysis.analysis import Analysis
from liveprof.protocol import codec
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND

SEGMENT_LENGTH = 60 * SECOND
MAX_SEGMENT_BYTES = 8 << 20


def decoded(messages: Iterable[bytes]) -> Iterator[Batch]:
    """Copies the list at once and decodes lazily, so another thread can read the result later."""
    return (codec.decode_batch(codec.unpack(message)) for message in list(messages))


class RecentBatches:
    """Keeps 2 segments, each opened by keyframes. Encoding them saves 90% of the memory."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._segments: deque[list[bytes]] = deque(maxlen=2)
        self._end = 0
        self._bytes = 0

    def add(self, batch: Batch) -> None:
        """Call this before the analysis gets the batch, or new keyframes would include it."""
        if batch.time >= self._end or self._bytes > MAX_SEGMENT_BYTES:
            self._segments.append(list(map(codec.encode_batch, self._analysis.keyframes())))
            self._end, self._bytes = batch.time + SEGMENT_LENGTH, 0
        self._segments[-1].append(encoded := codec.encode_batch(batch))
        self._bytes += len(encoded)

    def so_far(self) -> Iterator[Batch]:
        return decoded(message for segment in self._segments for message in segment)
