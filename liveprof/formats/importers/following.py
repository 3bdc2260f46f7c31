"""Imports a file while it is being written."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from liveprof import faults
from liveprof.errors import LiveprofError
from liveprof.formats.content import BLOCK
from liveprof.formats.importers import Importer
from liveprof.formats.importers.stream import Stream
from liveprof.formats.recording.writer import RecordingWriter
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import Loss

POLL_SECONDS = 0.25


def growing(read: Callable[[int], bytes], has_ended: threading.Event) -> Iterator[bytes]:
    """Yields the blocks of a growing file, and an empty block each time that it reaches the end."""
    while True:
        is_last = has_ended.is_set()
        yield from iter(lambda: read(BLOCK), b"")
        if is_last:
            return
        yield b""
        has_ended.wait(POLL_SECONDS)


@contextlib.contextmanager
def converted(
    importer: Importer, file: BinaryIO, name: str, size: int, allocations: Path | None
) -> Iterator[BinaryIO]:
    """Yields a temporary recording that grows as the file does."""
    stop = threading.Event()
    file.seek(0)

    def read(count: int) -> bytes:
        if os.fstat(file.fileno()).st_size < file.tell():
            raise LiveprofError(f"{name} has been written anew. Open it again.")
        return b"" if stop.is_set() else file.read(count)

    blocks = growing(read, stop)
    batches = importer.batches(Stream(name, blocks, size, allocations=allocations, is_growing=True))
    with tempfile.TemporaryDirectory() as folder:
        writer = RecordingWriter((path := Path(folder, "recording")).open("wb"))
        # Read the first batch on this thread, so that a bad file is reported to the user.
        writer.write(next(batches))
        writer.flush()
        thread = faults.start_thread("follower", _write_rest, batches, writer)
        try:
            with path.open("rb") as recording:
                yield recording
        finally:
            stop.set()
            thread.join()


def _write_rest(batches: Iterator[Batch], writer: RecordingWriter) -> None:
    time = 0
    with contextlib.suppress(OSError):
        try:
            for batch in batches:
                writer.write(batch)
                writer.flush()
                time = batch.time
        except LiveprofError as error:
            writer.write(Batch.of(0, time, [Loss(str(error))]))
        except OSError as error:
            writer.write(Batch.of(0, time, [Loss(f"Following has stopped: {error.strerror}.")]))
        except Exception as error:  # The screen reads only the recording, so report the bug there.
            writer.write(Batch.of(0, time, [Loss(faults.report(faults.describe(error)))]))
        writer.finish()
