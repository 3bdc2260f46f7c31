"""Follows one process until it exits. Each program that it execs is a new source."""

import itertools
import threading
from collections.abc import Callable, Iterator

from liveprof.linux import proc
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.inside import Inside
from liveprof.monitor.options import Options
from liveprof.protocol import clock
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import Ended
from liveprof.samplers.process import ProcessSampler, describe

SAMPLE_SECONDS = 0.5
KEYFRAME_INTERVAL = 60 * clock.SECOND


class Watcher:
    def __init__(
        self,
        process: ProcessHandle,
        source_ids: Iterator[int],
        options: Options,
        publish: Callable[[Batch], None],
        start_thread: Callable[[Callable[[], None]], threading.Thread],
    ) -> None:
        self._process = process
        self._source_ids = source_ids
        self._options = options
        self._publish = publish
        self._start_thread = start_thread
        self._stopping = threading.Event()
        self._source, self._inside = self._new_source()
        self.thread = start_thread(self._run)

    @property
    def is_hooked(self) -> bool:
        return self._inside.is_hooked.is_set() or not self.thread.is_alive()

    @property
    def is_settled(self) -> bool:
        return self._inside.is_settled.is_set() or not self.thread.is_alive()

    def ask_to_stop(self) -> None:
        self._stopping.set()

    def _new_source(self) -> tuple[int, Inside]:
        source = next(self._source_ids)
        return source, Inside(self._process, source, self._options, self._publish)

    def _run(self) -> None:
        for execs in itertools.count():
            if self._watch_program(execs) != "exec":
                return
            self._source, self._inside = self._new_source()

    def _watch_program(self, execs: int) -> str:
        first = self._process.stat()
        sampler = ProcessSampler(describe(self._process, execs), self._source)
        if first:
            self._sample(sampler, first)
        self._publish(sampler.keyframe())
        self._inside.living_tids = sampler.threads.inner_tids
        self._start_thread(self._inside.run)
        try:
            reason = self._sample_until_end(sampler, first) if first else "exit"
        finally:
            self._inside.stop()
        self._publish(Batch.of(self._source, clock.now(), [Ended(reason)]))
        return reason

    def _sample(self, sampler: ProcessSampler, stat: proc.Stat) -> Batch | None:
        try:
            return sampler.sample(stat, self._inside.thread_names)
        except proc.GONE:
            return None

    def _sample_until_end(self, sampler: ProcessSampler, first: proc.Stat) -> str:
        next_keyframe = clock.now() + KEYFRAME_INTERVAL
        while True:
            is_last = self._stopping.wait(SAMPLE_SECONDS)
            stat = self._process.stat()
            if stat is None:
                return "exit"
            if stat.has_other_layout_than(first):
                return "exec"
            # On its way out, a process has no memory for a moment. A kernel thread never has any.
            if stat.virtual_size or not first.virtual_size:
                if batch := self._sample(sampler, stat):
                    self._publish(batch)
                self._inside.living_tids = sampler.threads.inner_tids
            if is_last:
                return "detach"
            if clock.now() >= next_keyframe:
                self._publish(sampler.keyframe())
                self._inside.restate()
                next_keyframe = clock.now() + KEYFRAME_INTERVAL
