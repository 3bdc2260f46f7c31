"""Writes batches to a recording from a thread of its own, so a slow disk holds up nothing else."""

import os
import queue
import threading
import time
from pathlib import Path

from liveprof.errors import LiveprofError
from liveprof.formats import output_file
from liveprof.formats.recording.writer import RecordingWriter
from liveprof.protocol.batch import Batch

FLUSH_SECONDS = 0.75
MAX_BACKLOG = 2048


class Recorder:
    def __init__(self, path: Path, *, force: bool) -> None:
        self.path = path
        self.failure: str | None = None
        try:
            self._file = output_file.create(path, force=force)
            self._writer = RecordingWriter(self._file)
        except OSError as error:
            raise LiveprofError(f"Cannot write {path}: {error.strerror or error}.") from None
        self._backlog: queue.SimpleQueue[Batch | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._thread.start()

    def add(self, batch: Batch) -> None:
        if self._backlog.qsize() >= MAX_BACKLOG:
            self._fail("the disk cannot keep up")
        if self.failure is None:
            self._backlog.put(batch)

    def finish(self) -> None:
        self._backlog.put(None)
        self._thread.join()

    def disown(self) -> None:
        """In a forked child, whose copy of the file's buffer must never reach the file."""
        if not self._file.closed:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._file.fileno(), inheritable=False)

    def _fail(self, cause: str) -> None:
        self.failure = self.failure or (
            f"Recording to {self.path} has stopped: {cause}. What it holds can be read."
        )

    def _run(self) -> None:
        try:
            self._write_until_finished()
            if self.failure is None:
                self._writer.finish()
            else:
                self._writer.flush()
        except OSError as error:
            self._fail(error.strerror or str(error))
        self._writer.abandon()

    def _write_until_finished(self) -> None:
        # Batches share a chunk for a while, because larger chunks compress better.
        while batch := self._backlog.get():
            deadline = time.monotonic() + FLUSH_SECONDS
            self._writer.write(batch)
            while (left := deadline - time.monotonic()) > 0:
                try:
                    batch = self._backlog.get(timeout=left)
                except queue.Empty:
                    break
                if batch is None:
                    return
                self._writer.write(batch)
            self._writer.flush()
