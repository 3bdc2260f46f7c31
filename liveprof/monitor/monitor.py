"""Watches processes, and hands their batches to the analysis and the recorder."""

import itertools
import threading
import time
from collections.abc import Iterator, Sequence
from types import TracebackType

from liveprof import faults
from liveprof.analysis.analysis import Analysis
from liveprof.analysis.model.snapshot import CaptureRow, Snapshot
from liveprof.cpython.heap import UnreadableError
from liveprof.errors import LiveprofError
from liveprof.formats.recording.series import Destination
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.hosts.host import FIRST_SOURCE, HostMonitor, SourceContext
from liveprof.monitor.hosts.local_host import LocalHostMonitor
from liveprof.monitor.hosts.ssh.connection import SshConnection
from liveprof.monitor.hosts.ssh.remote_host import RemoteHostMonitor
from liveprof.monitor.launch.log_source import LogSource
from liveprof.monitor.options import Options
from liveprof.monitor.recording.recent import RecentBatches
from liveprof.monitor.recording.recorder import Recorder
from liveprof.protocol import clock, codec
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import Calls, Loss, Mark, SourceLine

DETACH_SECONDS = 6.0  # A shim that has not heard from us by then takes its hooks off by itself.
MAX_MARK_LENGTH = 200
MAX_CAPTURE_BATCHES = 128  # Twice what a shim sends.


class Monitor:
    """A context manager: on the way out, the hooks come off and the recording is finished."""

    def __init__(
        self,
        processes: Sequence[ProcessHandle],
        options: Options,
        recorder: Recorder | None = None,
        links: Sequence[SshConnection] = (),
    ) -> None:
        self.recorder = recorder
        self.recorders = [recorder] if recorder else []  # With those that were stopped.
        self._analysis = Analysis()
        self._recent = RecentBatches(self._analysis) if options.keeps_history else None
        self._captured: dict[int, list[bytes]] = {}  # The latest calls of each source.
        self._capture_times: dict[int, int] = {}
        self._marks = itertools.count(1)
        self._folding = threading.Lock()
        self._faults = faults.Collector(self._record_fault)
        self._logs: list[tuple[LogSource, threading.Thread]] = []
        self.times_kernels = options.kernels
        self.unreached: list[str] = []
        self._wiring = SourceContext(itertools.count(FIRST_SOURCE), self._publish)
        self.local = LocalHostMonitor(processes, options, self._wiring)
        self._remotes = [RemoteHostMonitor(link, options, self._wiring) for link in links]
        self._hosts: list[HostMonitor] = [self.local, *self._remotes]

    def follow(self, log: LogSource) -> None:
        def publish_all() -> None:
            for batch in log.batches(source):
                self._publish(batch)

        source = next(self._wiring.source_ids)
        self._logs.append((log, faults.start_thread("log", publish_all)))

    def python_stack(self, source: int, tid: int) -> list[SourceLine]:
        """Raises UnreadableError with the reason if there is none."""
        for host in self._hosts:
            if source in host.living_sources:
                return host.python_stack(source, tid)
        raise UnreadableError("the thread has ended")

    def capture(self, seconds: float) -> None:
        for host in self._hosts:
            host.capture(seconds)

    def time_kernels(self, is_wanted: bool) -> None:
        self.times_kernels = is_wanted
        for host in self._hosts:
            host.time_kernels(is_wanted)

    @property
    def is_capturing(self) -> bool:
        return any(host.is_capturing for host in self._hosts)

    def calls_of(self, capture: CaptureRow) -> Iterator[Batch]:
        """Only each source's latest capture is kept, and only along with the history."""
        with self._folding:
            is_kept = self._capture_times.get(capture.source) == capture.time
            messages = list(self._captured[capture.source]) if is_kept else []
        return (codec.decode_batch(codec.unpack(message)) for message in messages)

    def mark(self, label: str = "", time: int | None = None) -> str:
        """Returns its label."""
        living = [source for host in self._hosts for source in host.living_sources]
        if not living:
            raise LiveprofError("The process has ended, so there is nothing to mark.")
        number = next(self._marks)
        label = label.strip()[:MAX_MARK_LENGTH] or f"mark{number}"
        self._publish(Batch.of(living[0], time or clock.now(), [Mark(label)]))
        return label

    def start_recording(self, destination: Destination) -> None:
        with self._folding:
            history = self._recent.so_far() if self._recent else self._analysis.keyframes()
            self.recorder = Recorder(destination, history)
            self.recorders.append(self.recorder)

    def stop_recording(self) -> None:
        with self._folding:
            if self.recorder:
                self.recorder.finish(waits=False)
            self.recorder = None

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        deadline = time.monotonic() + DETACH_SECONDS
        for host in self._hosts:
            host.ask_to_stop()
        for host in self._hosts:
            host.await_stop(deadline)
        for log, thread in self._logs:
            log.has_ended.set()
            thread.join()
        for recorder in self.recorders:
            recorder.finish()
        self._faults.close()

    def snapshot(self) -> Snapshot:
        with self._folding:
            return self._analysis.snapshot()

    @property
    def is_ready(self) -> bool:
        """Whether every hook that can be had is live."""
        return all(host.is_ready for host in self._hosts)

    @property
    def have_all_exited(self) -> bool:
        return all(host.has_finished for host in self._hosts)

    @property
    def refusals(self) -> list[str]:
        """Why some processes or hosts could not be had. That does not stop the rest."""
        return self.unreached + [each.refusal for each in self._remotes if each.refusal]

    @property
    def failures(self) -> list[str]:
        """What has gone wrong in liveprof itself."""
        return [*self._faults.faults, *self.recording_failures]

    @property
    def recording_failures(self) -> list[str]:
        return [each.failure for each in self.recorders if each.failure]

    def _publish(self, batch: Batch) -> None:
        with self._folding:
            if self.recorder:
                self.recorder.add(batch)
            if self._recent:
                self._recent.add(batch)
            if Calls not in batch:
                self._analysis.add(batch)
            elif self._recent:
                self._keep_calls(batch)

    def _keep_calls(self, batch: Batch) -> None:
        if self._capture_times.get(batch.source) != batch.time:
            self._capture_times[batch.source], self._captured[batch.source] = batch.time, []
        if len(self._captured[batch.source]) < MAX_CAPTURE_BATCHES:
            self._captured[batch.source].append(codec.encode_batch(batch))

    def _record_fault(self, fault: str) -> None:
        self._publish(Batch.of(FIRST_SOURCE, clock.now(), [Loss(fault)]))
