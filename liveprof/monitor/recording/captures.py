"""The single calls of each source's latest capture, for the Timeline tab."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from liveprof.analysis.model.snapshot import CaptureRow
from liveprof.monitor.recording.recent import decoded
from liveprof.protocol import codec
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import Calls, Ended

MAX_BATCHES = 128  # Of one capture. This is twice what a shim sends.
MAX_ENDED = 16  # The captures of this many ended sources are kept, since a user may still look.


class _Capture(NamedTuple):
    time: int
    messages: list[bytes]


class CaptureStore:
    def __init__(self) -> None:
        self._by_source: dict[int, _Capture] = {}
        self._ended: deque[int] = deque()

    def add(self, batch: Batch) -> None:
        capture = self._by_source.get(batch.source)
        if Calls in batch:
            if capture is None or capture.time != batch.time:
                capture = self._by_source[batch.source] = _Capture(batch.time, [])
            if len(capture.messages) < MAX_BATCHES:
                capture.messages.append(codec.encode_batch(batch))
        if Ended in batch and capture:
            self._ended.append(batch.source)
            if len(self._ended) > MAX_ENDED:
                self._by_source.pop(self._ended.popleft(), None)

    def batches_of(self, row: CaptureRow) -> Iterator[Batch]:
        capture = self._by_source.get(row.source)
        return decoded(capture.messages if capture and capture.time == row.time else ())
