"""Writes batches to a recording from a thread of its own, so a slow disk holds up nothing else."""

import contextlib
import queue
import time
from collections.abc import Iterable, Iterator

from liveprof import faults
from liveprof.errors import LiveprofError
from liveprof.formats.recording.series import Destination, RecordingSeries
from liveprof.log import LOG
from liveprof.monitor.hosts.host import FIRST_SOURCE
from liveprof.protocol import clock, merging
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.core import Loss, OpCalls, ProcessTimes, Tick
from liveprof.protocol.events.simulation import Simulation

MAX_DELAY_SECONDS = 0.53  # This is just over 1 tick, so that a crash loses 2 ticks at most.
MAX_BACKLOG = 2048


class Recorder:
    def __init__(self, destination: Destination, history: Iterable[Batch] = ()) -> None:
        self.path = destination.path
        self.error: str | None = None  # Why the recording has stopped.
        try:
            self._series = RecordingSeries(destination)
        except OSError as error:
            raise LiveprofError(f"Cannot write {self.path}: {error.strerror or error}.") from None
        self._backlog: queue.SimpleQueue[Batch | None] = queue.SimpleQueue()
        # Ticks are written in pairs. This has each source's first tick, and when to stop waiting.
        self._held: dict[int, tuple[Batch, float]] = {}
        self._next_flush: float | None = None
        self._has_data = False
        self._thread = faults.start_thread("recorder", self._run, history)

    @property
    def kept_old_file(self) -> str | None:
        """After `finish`: why `--force` has not replaced the old file, or None if it has."""
        if not self._series.old_file:
            return None
        if self._has_data:
            new_file = self._series.first_path
            return f"{self.path} was not replaced. The little that was seen is in {new_file}."
        return f"{self.path} was not replaced, since nothing was recorded."

    @property
    def warning(self) -> str | None:
        """What keeps it from recording for now."""
        if (failure := self._series.failure) and not self.error:
            return f"Recording to {self._series.path} waits for room: {failure.strerror}."
        return None

    def add(self, batch: Batch) -> None:
        if self.error is None and self._backlog.qsize() >= MAX_BACKLOG:
            self._fail("the disk cannot keep up")
        if self.error is None:
            self._backlog.put(batch)

    def finish(self, *, waits: bool = True) -> None:
        self._backlog.put(None)
        if waits:
            self._thread.join()

    def replace_old_file(self) -> None:
        """Call this after `finish` if the run went well. A recording with ops needs no call."""
        if self._has_data and not self.error:
            self._series.replace_old_file()

    def discard(self) -> None:
        self.finish()
        self._series.remove()

    def disown(self) -> None:
        """Call this in a forked child, whose copy of the write buffer must never reach the file."""
        self._series.disown()

    def _fail(self, cause: str) -> None:
        LOG.error("the recording has failed: %s", cause)
        self.error = self.error or (
            f"Recording to {self._series.path} has stopped: {cause}."
            + " What it holds can be read." * self._series.path.exists()
        )

    def _run(self, history: Iterable[Batch]) -> None:
        try:
            for batch in history:
                with self._surviving_bugs():
                    self._merge_or_write(batch)
            self._write_until_finished()
            with self._surviving_bugs():
                self._release(list(self._held))
            self._series.close(is_whole=self.error is None)
        except OSError as error:
            self._fail(error.strerror or str(error))
        except LiveprofError as error:
            self._fail(str(error).rstrip("."))
        finally:
            self._series.abandon()
            if self._series.old_file and not self._has_data:
                self._series.remove()

    @contextlib.contextmanager
    def _surviving_bugs(self) -> Iterator[None]:
        """A bug loses only the current batch. The file notes that, and is finished as usual."""
        try:
            yield
        except (OSError, LiveprofError):
            raise
        except Exception as error:
            loss = Loss(faults.report(faults.describe(error)))
            self._write(Batch.of(FIRST_SOURCE, clock.now(), [loss]), time.monotonic())

    def _write_until_finished(self) -> None:
        while True:
            deadlines = [self._next_flush, *(deadline for _, deadline in self._held.values())]
            soonest = min(filter(None, deadlines), default=None)
            try:
                batch = self._backlog.get(timeout=soonest and max(soonest - time.monotonic(), 0))
            except queue.Empty:
                now = time.monotonic()
                with self._surviving_bugs():
                    self._release([source for source, (_, due) in self._held.items() if due <= now])
                self._flush()
                continue
            if batch is None:
                return
            with self._surviving_bugs():
                self._merge_or_write(batch)
            if self._next_flush and self._next_flush <= time.monotonic():
                self._flush()

    def _merge_or_write(self, batch: Batch) -> None:
        if not merging.is_tick(batch):
            if batch.keyframe or ProcessTimes not in batch:
                self._release([batch.source])
            self._write(batch, time.monotonic() + MAX_DELAY_SECONDS)
        elif held := self._held.pop(batch.source, None):
            self._write(merging.merged(held[0], batch), held[1])
        elif (
            batch[Tick][0].duration > 1.5 * MAX_DELAY_SECONDS * SECOND
        ):  # A slow tick needs no pair.
            self._write(batch, time.monotonic())
        else:
            self._held[batch.source] = (batch, time.monotonic() + MAX_DELAY_SECONDS)

    def _release(self, sources: list[int]) -> None:
        for source in sources:
            if held := self._held.pop(source, None):
                self._write(*held)

    def _write(self, batch: Batch, due: float) -> None:
        self._series.write(batch)
        self._next_flush = min(due, self._next_flush or due)
        self._has_data |= Tick in batch or (ProcessTimes in batch and not batch.keyframe)
        if OpCalls in batch or Simulation in batch:
            self._series.replace_old_file()

    def _flush(self) -> None:
        self._next_flush = None
        self._series.flush()
