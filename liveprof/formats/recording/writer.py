"""Writes MCAP's records one by one. Its own writer keeps an index that grows without end."""

import contextlib
import math
import zlib
from typing import BinaryIO

import zstandard
from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.writer import MCAP0_MAGIC

from liveprof.analysis.analysis import Analysis
from liveprof.formats.recording import FORMAT_VERSION, MAX_CHUNK, PROFILE_PREFIX, Channel, Label
from liveprof.protocol import codec
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.core import Calls
from liveprof.protocol.events.request_log import RequestBlock
from liveprof.version import __version__

CHECKPOINT_INTERVAL = 20 * SECOND
# A checkpoint repeats every stack. Past this size for each process, they get rarer in proportion.
USUAL_CHECKPOINT = 16 << 10
MAX_STRETCH = 6
FULL_CHUNK = 1 << 18
COMPRESSION_LEVEL = 9
NO_LABEL = Label()


class RecordingWriter:
    """Its methods raise OSError if a write fails. All that was flushed before stays readable."""

    def __init__(
        self, file: BinaryIO, max_size: int | None = None, label: Label = NO_LABEL
    ) -> None:
        self._max_size = max_size
        self._file = file
        self._compressor = zstandard.ZstdCompressor(level=COMPRESSION_LEVEL)
        self._chunk = RecordBuilder()
        self._times: list[int] = []
        self._next_checkpoint: int | None = None
        self.analysis = Analysis()  # Of this file alone.
        self.size = 0
        metadata = {
            Channel.CHANGES: {key: value for key, value in label._asdict().items() if value}
        }
        self._opening = MCAP0_MAGIC + _bytes_of(
            records.Header(f"{PROFILE_PREFIX}{FORMAT_VERSION}", f"liveprof {__version__}"),
            *(
                records.Channel(each, each.name.lower(), "msgpack", metadata.get(each, {}), 0)
                for each in Channel
            ),
        )
        self._put(self._opening)

    def write(self, batch: Batch) -> None:
        if Calls in batch or RequestBlock in batch:
            channel = Channel.CALLS if Calls in batch else Channel.REQUESTS
            self._write_alone(channel, batch.time, codec.encode_batch(batch))
            return
        self._next_checkpoint = self._next_checkpoint or batch.time + CHECKPOINT_INTERVAL
        if batch.time >= self._next_checkpoint:
            self._next_checkpoint = batch.time + self._write_checkpoint()
        self.analysis.add(batch)
        self._add_to_stream(batch)
        if self._chunk.count >= FULL_CHUNK:
            self.flush()

    def flush(self) -> None:
        if self._times:
            self._put(_bytes_of(self._take_chunk()))

    def finish(self) -> None:
        self.flush()
        self._put(_bytes_of(records.DataEnd(0), records.Footer(0, 0, 0)) + MCAP0_MAGIC)
        self._file.close()

    def abandon(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()

    def _write_checkpoint(self) -> int:
        """Returns the time until the next."""
        batches = self.analysis.checkpoint()
        message = codec.pack({"batches": [codec.as_message(batch) for batch in batches]})
        self.flush()
        size_before = self.size
        # A checkpoint only speeds up seeking, so a file that is nearly full goes without one.
        if len(message) < min(MAX_CHUNK // 2, (self._max_size or math.inf) - self.size):
            self._write_alone(Channel.CHECKPOINTS, max(batch.time for batch in batches), message)
        living = len({batch.source for batch in batches if batch.tables}) or 1
        stretch = (self.size - size_before) / (living * USUAL_CHECKPOINT)
        return round(CHECKPOINT_INTERVAL * min(max(stretch, 1), MAX_STRETCH))

    def _write_alone(self, channel: Channel, time: int, message: bytes) -> None:
        """The index after its chunk lets a reader find it without unpacking any."""
        self.flush()
        self._add(channel, time, message)
        self._put(_bytes_of(self._take_chunk(), records.MessageIndex(channel, [(time, 0)])))

    def _add_to_stream(self, batch: Batch) -> None:
        channel = Channel.KEYFRAMES if batch.keyframe else Channel.CHANGES
        self._add(channel, batch.time, codec.encode_batch(batch))

    def _add(self, channel: Channel, time: int, message: bytes) -> None:
        records.Message(channel, time, message, time, 0).write(self._chunk)
        self._times.append(time)

    def _take_chunk(self) -> records.Chunk:
        content, times, self._times = self._chunk.end(), self._times, []
        return records.Chunk(
            compression="zstd",
            data=self._compressor.compress(content),
            message_start_time=min(times),
            message_end_time=max(times),
            uncompressed_crc=zlib.crc32(content),
            uncompressed_size=len(content),
        )

    def _put(self, data: bytes) -> None:
        self._file.write(data)
        self._file.flush()
        self.size += len(data)


def _bytes_of(*whole: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    for record in whole:
        record.write(builder)
    return bytes(builder.end())
