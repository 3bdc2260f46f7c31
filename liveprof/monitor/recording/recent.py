"""The last minute or two of the stream, for a recording that is started late."""

from collections import deque
from collections.abc import Iterator

from liveprof.analysis.analysis import Analysis
from liveprof.protocol import codec
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND

STRETCH = 60 * SECOND
MAX_STRETCH_BYTES = 8 << 20


class RecentBatches:
    """Two stretches, each opened by keyframes. Encoded, they take a tenth of the memory."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._stretches: deque[list[bytes]] = deque(maxlen=2)
        self._end = 0
        self._bytes = 0

    def add(self, batch: Batch) -> None:
        """Before the analysis gets it."""
        if batch.time >= self._end or self._bytes > MAX_STRETCH_BYTES:
            self._stretches.append(list(map(codec.encode_batch, self._analysis.keyframes())))
            self._end, self._bytes = batch.time + STRETCH, 0
        self._stretches[-1].append(encoded := codec.encode_batch(batch))
        self._bytes += len(encoded)

    def so_far(self) -> Iterator[Batch]:
        """It can be read later, and from another thread."""
        messages = [message for stretch in self._stretches for message in stretch]
        return (codec.decode_batch(codec.unpack(message)) for message in messages)
