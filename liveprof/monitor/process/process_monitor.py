"""Follows one process until it exits. Each program that it execs is a new source."""

import itertools
import threading
import time
from dataclasses import replace

from liveprof import faults
from liveprof.linux import proc
from liveprof.linux.process import ProcessHandle, Program
from liveprof.log import LOG
from liveprof.monitor.hosts.host import SourceContext
from liveprof.monitor.options import Options
from liveprof.monitor.process.attachment import Attachment
from liveprof.pollers.host import HostPoller
from liveprof.pollers.process import ProcessPoller, describe
from liveprof.protocol import clock
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import Ended

SAMPLE_SECONDS = 0.5
_HURRY_POLL_SECONDS = 0.01
KEYFRAME_INTERVAL = 60 * clock.SECOND


class ProcessMonitor:
    def __init__(
        self, process: ProcessHandle, options: Options, host: HostPoller, wiring: SourceContext
    ) -> None:
        self._process = process
        self._options = options
        self._host = host
        self._source_ids, self._publish = wiring
        self._is_stopping = False
        self._wake = threading.Event()
        self.source, self.inside = self._new_source()
        self.thread = faults.start_thread(f"watcher {process.pid}", self._run)

    def hurry(self, seconds: float) -> None:
        """Returns once the hooks fit what the process has loaded, or after this long."""
        deadline = time.monotonic() + seconds
        inside = None
        while self.thread.is_alive() and time.monotonic() < deadline:
            if inside is not self.inside:  # Also after an exec.
                inside = self.inside
                done = inside.hurry()
            if not inside.program.is_running():
                self._wake.set()
                time.sleep(_HURRY_POLL_SECONDS)
            elif done.wait(_HURRY_POLL_SECONDS) and inside is self.inside:
                return

    @property
    def is_hooked(self) -> bool:
        return self.inside.is_hooked.is_set() or not self.thread.is_alive()

    @property
    def is_settled(self) -> bool:
        return self.inside.is_settled.is_set() or not self.thread.is_alive()

    def time_kernels(self, is_wanted: bool) -> None:
        self._options = replace(self._options, kernels=is_wanted)
        self.inside.knowledge.cuda.is_timing_wanted = is_wanted
        self.inside.hurry()

    def slow_down(self) -> None:
        self._options = replace(self._options, is_unhurried=True)
        self.inside.knowledge.is_unhurried = True

    @property
    def _pause(self) -> float:
        return SAMPLE_SECONDS * (2 if self._options.is_unhurried else 1)

    def ask_to_stop(self) -> None:
        self._is_stopping = True
        self._wake.set()

    def _new_source(self) -> tuple[int, Attachment]:
        source = next(self._source_ids)
        return source, Attachment(Program(self._process), source, self._options, self._publish)

    def _run(self) -> None:
        for execs in itertools.count():
            if self._watch_program(execs) != "exec":
                return
            self.source, self.inside = self._new_source()

    def _watch_program(self, execs: int) -> str:
        first = self.inside.program.first_stat
        definition = describe(self._process, execs, full_command=self._options.full_command)
        LOG.info("source %d is pid %d, after %d execs", self.source, definition.pid, execs)
        definition = definition._replace(command=self._options.title or definition.command)
        poller = ProcessPoller(definition, self._host, self.source)
        if first:
            self._sample(poller, first)
        self._publish(poller.keyframe())
        self.inside.living_tids = poller.threads.inner_tids
        faults.start_thread(f"inside {definition.pid}", self.inside.run)
        try:
            reason = self._sample_until_end(poller, first) if first else "exit"
        finally:
            self.inside.stop()
            self.inside.program.close()
            self._host.release(self.source)
        LOG.info("source %d has ended: %s", self.source, reason)
        self._publish(Batch.of(self.source, clock.now(), [Ended(reason)]))
        return reason

    def _sample(self, poller: ProcessPoller, stat: proc.Stat) -> Batch | None:
        python = self.inside.knowledge.python
        try:
            return poller.sample(
                stat, python.thread_names, python.granted_memory, self._is_stopping
            )
        except proc.GONE:
            return None

    def _sample_until_end(self, poller: ProcessPoller, first: proc.Stat) -> str:
        next_keyframe = clock.now() + KEYFRAME_INTERVAL
        while True:
            self._wake.wait(0 if self._is_stopping else self._pause)
            self._wake.clear()
            is_last = self._is_stopping
            stat = self._process.stat()
            if stat is None:
                return "exit"
            if self.inside.program.is_replaced():
                return "exec"
            # On its way out, a process has no memory for a moment. A kernel thread never has any,
            # and none is shown once the main thread has ended before the others.
            if stat.virtual_size or not first.virtual_size or stat.state == "Z":
                if batch := self._sample(poller, stat):
                    self._publish(batch)
                self.inside.living_tids = poller.threads.inner_tids
            if is_last:
                return "detach"
            if clock.now() >= next_keyframe:
                self._publish(poller.keyframe())
                self.inside.restate()
                next_keyframe = clock.now() + KEYFRAME_INTERVAL
