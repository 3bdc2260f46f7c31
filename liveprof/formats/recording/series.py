"""A recording that goes on in a new file whenever one is full. Each file stands alone."""

import errno
import itertools
import os
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from liveprof.formats import output_file
from liveprof.formats.recording.writer import RecordingWriter
from liveprof.protocol.batch import Batch


@dataclass(frozen=True)
class Destination:
    path: Path
    force: bool = False
    max_size: int | None = None  # Of each file.
    keep: int | None = None  # How many files, with the one being written.


class RecordingSeries:
    """Its methods raise OSError if a write fails.

    A file that is to be replaced stands until `replace_old_file`. Until then, the new one lies
    beside it, under a name that a user would find after a crash.
    """

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        first = destination.path
        numbered = (first.with_name(f"{first.stem}.{n}{first.suffix}") for n in itertools.count(1))
        # Even --force only allows replacing the file that was named, so taken numbers are skipped.
        self._free_paths = (path for path in numbered if not os.path.lexists(path))
        self._paths: deque[Path] = deque()
        self._flushed_size = self._largest_flush = 0
        self.old_file: Path | None = None
        if destination.force and first.is_file():
            old = self.old_file = Path(os.path.realpath(first))
            tags = itertools.chain(["new"], (f"new{n}" for n in itertools.count(2)))
            beside = (old.with_name(f"{old.stem}.{tag}{old.suffix}") for tag in tags)
            self._open(next(path for path in beside if not os.path.lexists(path)), force=False)
        else:
            self._open(first, force=destination.force)
        self.first_path = self.path

    @property
    def path(self) -> Path:
        return self._paths[-1]

    def write(self, batch: Batch) -> None:
        if self._is_full:
            self._rotate()
        self._writer.write(batch)

    def flush(self) -> None:
        self._writer.flush()
        self._check_not_deleted()
        size, limit = self._writer.size, self._destination.max_size
        self._largest_flush = max(self._largest_flush, size - self._flushed_size)
        self._flushed_size = size
        if limit:
            # Rotate early enough for one more of the largest flushes, up to half of the limit.
            self._is_full = size + min(self._largest_flush * 5 // 4, limit // 2) > limit

    def replace_old_file(self) -> None:
        if self.old_file and self._paths[0] == self.first_path:
            self._writer.flush()
            with self.first_path.open("rb") as new:
                os.fsync(new.fileno())  # Otherwise a power cut could lose both files.
            self._paths[0] = self.first_path = self.first_path.replace(self.old_file)
            self.old_file = None

    def remove(self) -> None:
        """For a recording that has come to nothing."""
        if self.first_path.is_file():
            self.first_path.unlink()

    def close(self, *, is_whole: bool) -> None:
        self._check_not_deleted()
        if is_whole:
            self._writer.finish()
        else:
            self._writer.flush()

    def abandon(self) -> None:
        self._writer.abandon()

    def disown(self) -> None:
        if not self._file.closed:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._file.fileno(), inheritable=False)

    def _check_not_deleted(self) -> None:
        """Writing would go on to succeed, and all of it would vanish at the close."""
        if self._had_a_name and not os.fstat(self._file.fileno()).st_nlink:
            raise OSError(errno.ENOENT, "the file has been deleted or replaced")

    def _open(self, path: Path, *, force: bool) -> None:
        self._file = output_file.create(path, force=force)
        self._had_a_name = os.fstat(self._file.fileno()).st_nlink > 0
        self._paths.append(path)
        self._writer = RecordingWriter(self._file, self._destination.max_size)
        self._is_full = False
        self._flushed_size = 0

    def _rotate(self) -> None:
        keyframes = self._writer.analysis.keyframes()
        self._writer.finish()
        self._open(next(self._free_paths), force=False)
        for batch in keyframes:
            self._writer.write(batch)
        self._writer.flush()
        self._flushed_size = self._writer.size
        while len(self._paths) > (self._destination.keep or len(self._paths)):
            self._paths.popleft().unlink(missing_ok=True)
