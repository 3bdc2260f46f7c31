"""A writer that outlasts a full disk: it drops what does not fit, and later says so."""

import errno
import os
from collections import deque
from typing import BinaryIO

from liveprof.formats.recording import Label
from liveprof.formats.recording.writer import RecordingWriter
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import core as e
from liveprof.protocol.events.episodes import Episode
from liveprof.text import times

RETRY_INTERVAL = SECOND
ESSENTIALS_KEPT = 4096

_ESSENTIAL = (e.Mark, e.Loss, e.HookGap, Episode, e.Ended)  # No keyframe restates these.


def is_out_of_room(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


class PatientWriter(RecordingWriter):
    """For a regular file. Its methods raise OSError for any other failure, and `finish` for all."""

    def __init__(self, file: BinaryIO, max_size: int | None, label: Label) -> None:
        self.failure: OSError | None = None  # It is set for as long as the disk is full.
        self._essentials: deque[Batch] = deque(maxlen=ESSENTIALS_KEPT)  # Not yet in the file.
        self._written_until = self._now = self._next_retry = 0
        super().__init__(file, max_size, label)

    def write(self, batch: Batch) -> None:
        self._written_until = self._written_until or batch.time
        known = self.analysis.sources.get(batch.source)
        is_baseline = batch.keyframe and not (known and known.has_had(batch.keyframe))
        super().write(batch)
        self._now = max(self._now, batch.time)
        if not (self._times or self.failure):
            return
        if is_baseline:  # Later keyframes count from this one.
            self._essentials.append(batch)
        elif essential := [event for kind in _ESSENTIAL for event in batch.tables.get(kind, ())]:
            self._essentials += known.keyframes() if known and e.Ended in batch else ()
            self._essentials.append(Batch.of(batch.source, batch.time, essential))

    def flush(self) -> None:
        super().flush()
        if self.failure and self._now >= self._next_retry:
            self._resume()

    def finish(self) -> None:
        self._next_retry = 0
        self.flush()
        if not self.failure:
            super().finish()
        if self.failure:
            raise self.failure

    def _resume(self) -> None:
        """Keyframes bring the totals of ops and threads up to date. Stack samples stay lost."""
        self.failure, self._next_retry = None, self._now + RETRY_INTERVAL
        if not self.size:
            self._put(self._opening, has_essentials=False)
        if not self.analysis.sources:
            return
        gap = " to ".join(times.clock(time, time) for time in (self._written_until, self._now))
        loss = e.Loss(f"The disk was full from {gap}, so that time has only totals.")
        latest = max(self.analysis.sources.values(), key=lambda each: (not each.ending, each.time))
        marked = Batch.of(latest.id, latest.time, [loss])
        for batch in (*self._essentials, *self.analysis.keyframes(), marked):
            self._add_to_stream(batch)
        super().flush()
        if not self.failure:
            self.analysis.add(marked)

    def _put(self, data: bytes, *, has_essentials: bool = True) -> None:
        """It goes around the file's buffer, which would keep what did not fit."""
        if self.failure:
            return
        descriptor, done = self._file.fileno(), 0
        try:
            while done < len(data):
                done += os.write(descriptor, data[done:])
        except OSError as error:
            if not is_out_of_room(error):
                raise
            os.ftruncate(descriptor, self.size)
            os.lseek(descriptor, self.size, os.SEEK_SET)
            self.failure = error
            return
        self.size += len(data)
        if has_essentials:
            self._essentials.clear()
            self._written_until = self._now
