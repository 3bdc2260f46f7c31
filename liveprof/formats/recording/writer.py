import contextlib
from typing import BinaryIO

from mcap.writer import IndexType, Writer

from liveprof.formats import recording
from liveprof.protocol import codec
from liveprof.protocol.batch import Batch
from liveprof.version import __version__


class RecordingWriter:
    """Its methods raise OSError if the disk does. All that was flushed before stays readable."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._writer = Writer(file, index_types=IndexType.MESSAGE | IndexType.CHUNK)
        self._writer.start(
            profile=f"{recording.PROFILE_PREFIX}{recording.FORMAT_VERSION}",
            library=f"liveprof {__version__}",
        )
        self._changes = self._writer.register_channel(recording.CHANGES_TOPIC, "msgpack", 0)
        self._keyframes = self._writer.register_channel(recording.KEYFRAMES_TOPIC, "msgpack", 0)
        self.flush()

    def write(self, batch: Batch) -> None:
        channel = self._keyframes if batch.keyframe else self._changes
        self._writer.add_message(channel, batch.time, codec.encode_batch(batch), batch.time)

    def flush(self) -> None:
        self._writer.flush()  # type: ignore[no-untyped-call]

    def finish(self) -> None:
        self._writer.finish()  # type: ignore[no-untyped-call]
        self._file.close()

    def abandon(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()
