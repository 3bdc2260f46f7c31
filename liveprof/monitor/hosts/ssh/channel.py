"""Messages between a viewer and its agent on another host: frames, in one zlib stream.

The agent first prints a line with its build id, which must be the same as the viewer's.
"""

import os
import queue
import zlib
from collections.abc import Iterator
from typing import Any

from liveprof import faults
from liveprof.protocol import codec

GREETING = b"liveprof-agent "
PING_SECONDS = 2.0
SILENCE_SECONDS = 15.0  # After this long with no message, each end drops the connection.
MAX_BACKLOG = 4096
_BLOCK = 1 << 16


class Sender:
    """A thread does the writing, so `send` never blocks. It fails once the backlog is full."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._backlog: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.has_failed = False
        self._thread = faults.start_thread("sender", self._run)

    def send(self, message: dict[str, Any]) -> None:
        self.has_failed |= self._backlog.qsize() >= MAX_BACKLOG
        if not self.has_failed:
            self._backlog.put(codec.frame(message))

    def close(self, timeout: float = 0) -> None:
        self._backlog.put(None)
        self._thread.join(timeout)

    def _run(self) -> None:
        compressor = zlib.compressobj()
        try:
            with open(self._descriptor, "wb") as file:
                while (frame := self._backlog.get()) is not None:
                    file.write(compressor.compress(frame) + compressor.flush(zlib.Z_SYNC_FLUSH))
                    file.flush()
        except OSError:
            self.has_failed = True


def messages_from(descriptor: int) -> Iterator[dict[str, Any]]:
    """Yields messages until the end of the input. Raises ProtocolError on a damaged stream."""
    decompressor, frames = zlib.decompressobj(), codec.FrameReader()
    while block := decompressor.unconsumed_tail or os.read(descriptor, _BLOCK):
        try:
            content = decompressor.decompress(block, codec.MAX_FRAME)
        except zlib.error:
            raise codec.ProtocolError("something else has written into the connection") from None
        yield from frames.feed(content)
