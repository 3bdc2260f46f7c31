"""Reads a program's output as it comes, in case it is ONNXim's log."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace

from liveprof.errors import LiveprofError
from liveprof.formats.importers import following
from liveprof.formats.importers.simulators import onnxim_log
from liveprof.formats.importers.stream import Stream
from liveprof.monitor.launch.kept_program import OutputQueue
from liveprof.protocol import clock
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import Ended, Loss, Process
from liveprof.protocol.schema import Event

SEARCHED_BYTES = 1 << 16


class LogSource:
    def __init__(
        self,
        output: OutputQueue,
        describe: Callable[[], list[Event]],
        is_running: Callable[[], bool],
    ) -> None:
        self._output = output
        self._describe = describe
        self._is_running = is_running
        self._has_ended = threading.Event()

    def stop(self) -> None:
        self._has_ended.set()

    def batches(self, source: int) -> Iterator[Batch]:
        with contextlib.closing(self._output):
            yield from self._batches(source)

    def _batches(self, source: int) -> Iterator[Batch]:
        blocks, start = following.growing(self._read, self._has_ended), b""
        while not onnxim_log.recognises(start):
            if len(start) > SEARCHED_BYTES or (block := next(blocks, None)) is None:
                return
            start += block
        stream = Stream("", itertools.chain([start], blocks), is_growing=True)
        with contextlib.suppress(LiveprofError):
            for batch in onnxim_log.batches(stream):
                yield replace(self._as_live(batch), source=source, time=clock.now())

    def _read(self, count: int) -> bytes:
        if not self._is_running():
            self._has_ended.set()
        return self._output.read(count)

    def _as_live(self, batch: Batch) -> Batch:
        if Process in batch:
            return Batch.of(0, 0, [*filter(None, [batch.keyframe]), *self._describe()])
        if Ended in batch:  # After a detach, a log that ends early is no loss.
            return Batch.of(
                0, 0, [Ended("detach")] if self._is_running() else [*batch[Loss], Ended("exit")]
            )
        return batch
