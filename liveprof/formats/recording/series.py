"""A recording that goes on in a new file whenever one is full or old. Each can stand alone."""

import errno
import itertools
import os
import secrets
import stat
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from liveprof.errors import LiveprofError
from liveprof.formats import output_file
from liveprof.formats.recording import Label, parts
from liveprof.formats.recording.patient_writer import PatientWriter, is_out_of_room
from liveprof.formats.recording.writer import RecordingWriter
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND

PARTS_PER_AGE = 10  # Under a limit by age, a file holds this fraction of that time at most.


@dataclass(frozen=True)
class Destination:
    path: Path
    force: bool = False
    max_size: int | None = None  # Of each file.
    keep: int | None = None  # How many files, with the one being written.
    max_age: float | None = None  # In seconds.
    has_episodes: bool = False  # Its batches come from a monitor that tracks them.

    @property
    def rotates(self) -> bool:
        return bool(self.max_size or self.max_age)


class RecordingSeries:
    """Its methods raise OSError if a write fails.

    A file that is to be replaced stands until `replace_old_file`. Until then, the new one lies
    beside it, under a name that a user would find after a crash.
    """

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        first = destination.path
        earlier = _parts_to_continue(destination)
        series = earlier[-1].label.series if earlier else secrets.token_hex(8) * destination.rotates
        self._label = Label(series, secrets.token_hex(8), "tracked" * destination.has_episodes)
        self._number = earlier[-1].number if earlier else 0
        self._paths = deque(each.path for each in earlier)
        self._flushed_size = self._largest_flush = self._began = 0
        self.old_file: Path | None = None
        if destination.force and first.is_file():
            old = self.old_file = Path(os.path.realpath(first))
            tags = itertools.chain(["new"], (f"new{n}" for n in itertools.count(2)))
            beside = (old.with_name(f"{old.stem}.{tag}{old.suffix}") for tag in tags)
            self._open(next(path for path in beside if not os.path.lexists(path)), force=False)
        else:
            self._open(self._free_path() if earlier else first, force=destination.force)
        self.first_path = self.path
        if self.failure:
            self.abandon()
            self.remove()
            raise self.failure

    @property
    def failure(self) -> OSError | None:
        """Why nothing is being written for now."""
        return self._writer.failure if isinstance(self._writer, PatientWriter) else None

    @property
    def path(self) -> Path:
        return self._paths[-1]

    def write(self, batch: Batch) -> None:
        self._began = self._began or batch.time
        age, limit = (batch.time - self._began) / SECOND, self._destination.max_age
        if (self._is_full or (limit and age >= limit / PARTS_PER_AGE)) and not self.failure:
            self._rotate()
            self._began = batch.time
        self._writer.write(batch)

    def flush(self) -> None:
        self._writer.flush()
        self._check_not_deleted()
        self._delete_expired()
        size, limit = self._writer.size, self._destination.max_size
        self._largest_flush = max(self._largest_flush, size - self._flushed_size)
        self._flushed_size = size
        if limit:
            # Rotate early enough for one more of the largest flushes, up to half of the limit.
            self._is_full = size + min(self._largest_flush * 5 // 4, limit // 2) > limit

    def replace_old_file(self) -> None:
        if self.old_file and self._paths[0] == self.first_path:
            self._writer.flush()
            if self.failure:
                return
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
        status = os.fstat(self._file.fileno())
        self._had_a_name = status.st_nlink > 0
        if self._destination.rotates:
            _lock(self._file)
        self._paths.append(path)
        writer = PatientWriter if stat.S_ISREG(status.st_mode) else RecordingWriter
        self._writer: RecordingWriter = writer(self._file, self._destination.max_size, self._label)
        self._is_full = False
        self._flushed_size = self._began = 0

    def _rotate(self) -> None:
        """The next file is there before this one ends, for those who follow the recording."""
        self._writer.flush()
        self.replace_old_file()
        if self.failure:
            return
        full = self._writer
        try:
            self._open(self._free_path(), force=False)
        except LiveprofError as error:
            if is_out_of_room(error.__cause__):
                return
            raise
        self._number += 1
        try:
            full.finish()
        except OSError as error:
            if not is_out_of_room(error):
                raise
            full.abandon()  # It lacks only its footer.
        for batch in full.analysis.keyframes():
            self._writer.write(batch)
        self._writer.flush()
        self._flushed_size = self._writer.size
        self._delete_expired()

    def _free_path(self) -> Path:
        """Even --force only replaces the file that was named, so taken numbers are skipped."""
        first = self._destination.path
        while os.path.lexists(path := parts.path_of(first, self._number + 1)):
            self._number += 1
        return path

    def _delete_expired(self) -> None:
        while len(self._paths) > 1 and self._is_expired(self._paths[0]):
            self._paths.popleft().unlink(missing_ok=True)

    def _is_expired(self, oldest: Path) -> bool:
        keep, max_age = self._destination.keep, self._destination.max_age
        if (keep and len(self._paths) > keep) or not oldest.exists():
            return True
        return bool(max_age and time.time() - oldest.stat().st_mtime > max_age)


def _parts_to_continue(destination: Destination) -> list[parts.Part]:
    """Those of the latest series of that name, if a recorder that rotates is started again."""
    if not destination.rotates or destination.force:
        return []
    named = parts.parts_named_after(destination.path)
    labelled = [each for each in named if each.label.series]
    is_taken = os.path.lexists(destination.path) and not (labelled and labelled[0].number == 0)
    if is_taken or not labelled:
        return []
    latest = max(labelled, key=lambda each: each.path.stat().st_mtime).label.series
    series = [each for each in labelled if each.label.series == latest]
    with series[-1].path.open("rb") as last:
        if not _lock(last):
            raise LiveprofError(f"Another liveprof is still recording to {series[-1].path}.")
    return series


def _lock(file: BinaryIO) -> bool:
    """Returns False if another recorder has the lock. A file system may have no locks at all."""
    import fcntl  # Recordings are read on systems that lack it.

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
