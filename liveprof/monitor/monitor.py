"""Watches processes on any number of hosts, and feeds their batches into one pipeline."""

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from liveprof import faults
from liveprof.analysis.model.snapshot import Snapshot
from liveprof.errors import LiveprofError
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.episode_watch import EpisodeWatch
from liveprof.monitor.hosts.host import FIRST_SOURCE, HostMonitor, SourceContext
from liveprof.monitor.hosts.local_host import LocalHostMonitor
from liveprof.monitor.hosts.ssh.connection import SshConnection
from liveprof.monitor.hosts.ssh.remote_host import RemoteHostMonitor
from liveprof.monitor.options import Options, SharedOptions
from liveprof.monitor.pipeline import Pipeline
from liveprof.monitor.recording.recorder import Recorder
from liveprof.protocol import clock
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import Loss, Mark

if TYPE_CHECKING:  # It loads every importer, which an attach should not wait for.
    from liveprof.monitor.launch.log_source import LogSource

# `close` waits no longer than this. A shim that it has not reached removes its own hooks later.
DETACH_TIMEOUT_SECONDS = 6.0
MAX_MARK_LENGTH = 200


class Monitor:
    """A context manager: on the way out, the hooks come off and the recording is finished.

    `unreached` says why some of the processes or hosts that the user named are not among these.
    """

    def __init__(
        self,
        processes: Sequence[ProcessHandle],
        options: Options,
        recorder: Recorder | None = None,
        connections: Sequence[SshConnection] = (),
        unreached: Sequence[str] = (),
        status_of_child: Callable[[int], int | None] = lambda _: None,
    ) -> None:
        self.pipeline = Pipeline(recorder, keeps_history=options.keeps_history)
        self._options = SharedOptions(options)
        self._unreached = unreached
        self._mark_numbers = itertools.count(1)
        self._fault_collector = faults.Collector(self._record_fault)
        self._logs: list[tuple[LogSource, threading.Thread]] = []
        self._source_ids = itertools.count(FIRST_SOURCE)
        context = SourceContext(
            self._source_ids, self.pipeline.publish, self._options, status_of_child
        )
        self.local = LocalHostMonitor(processes, context)
        self._remotes = [RemoteHostMonitor(connection, context) for connection in connections]
        self._hosts: list[HostMonitor] = [self.local, *self._remotes]
        self.episodes = EpisodeWatch(self.pipeline) if options.tracks_episodes else None

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        deadline = time.monotonic() + DETACH_TIMEOUT_SECONDS
        if self.episodes:
            self.episodes.close()
        for host in self._hosts:
            host.ask_to_stop()
        for host in self._hosts:
            host.await_stop(deadline)
        for log, thread in self._logs:
            log.stop()
            thread.join()
        self.pipeline.close()
        self._fault_collector.close()

    def snapshot(self) -> Snapshot:
        return self.pipeline.snapshot()

    def follow(self, log: "LogSource") -> None:
        def publish_all() -> None:
            for batch in log.batches(source):
                self.pipeline.publish(batch)

        source = next(self._source_ids)
        self._logs.append((log, faults.start_thread("log", publish_all)))

    def source_line(self, source: int, file: str, number: int) -> str | None:
        """The text of a line of that process's code, if it can be read. This may wait."""
        for host in self._hosts:
            if source in host.living_sources:
                return host.source_line(source, file, number)
        return None

    @property
    def options(self) -> Options:
        return self._options.current

    def set_kernel_timing(self, is_wanted: bool) -> None:
        self._change_options(kernels=is_wanted)

    def set_request_timing(self, is_wanted: bool) -> None:
        self._change_options(requests=is_wanted)

    def _change_options(self, **changes: bool) -> None:
        self._options.update(**changes)
        for host in self._hosts:
            host.notify_options_changed()

    def set_collecting(self, is_collecting: bool) -> None:
        """For the Python API, which has no remote hosts. Returns once the hooks have changed."""
        if is_collecting != self.options.is_collecting:
            self._options.update(is_collecting=is_collecting)
            self.local.apply_options()

    def capture(self, seconds: float) -> None:
        for host in self._hosts:
            host.capture(seconds)

    def measure_memory(self) -> None:
        for host in self._hosts:
            host.measure_memory()

    @property
    def is_capturing(self) -> bool:
        return any(host.is_capturing for host in self._hosts)

    def mark(self, label: str = "", time: int | None = None) -> str:
        """Returns the mark's label, which is made up if none is given."""
        living = [source for host in self._hosts for source in host.living_sources]
        if not living:
            raise LiveprofError("The process has ended, so there is nothing to mark.")
        number = next(self._mark_numbers)
        label = label.strip()[:MAX_MARK_LENGTH] or f"mark{number}"
        self.pipeline.publish(Batch.of(living[0], time or clock.now(), [Mark(label)]))
        return label

    @property
    def is_ready(self) -> bool:
        """Whether every hook that can be installed is live."""
        return all(host.is_ready for host in self._hosts)

    @property
    def have_all_exited(self) -> bool:
        return all(host.has_finished for host in self._hosts)

    @property
    def has_read_everything(self) -> bool:
        """A simulator's log is still read for a moment after its exit."""
        return self.have_all_exited and not any(thread.is_alive() for _, thread in self._logs)

    @property
    def refusals(self) -> list[str]:
        """Why some processes or hosts could not be reached. The others are watched regardless."""
        return [*self._unreached, *(each.refusal for each in self._remotes if each.refusal)]

    @property
    def errors(self) -> list[str]:
        """What has gone wrong in liveprof itself: its bugs, and recordings that have stopped."""
        return [*self._fault_collector.faults, *self.recording_errors]

    @property
    def recording_errors(self) -> list[str]:
        return [each.error for each in self.pipeline.recorders if each.error]

    @property
    def recording_warnings(self) -> list[str]:
        recorder = self.pipeline.recorder
        return [warning] if recorder and (warning := recorder.warning) else []

    def _record_fault(self, fault: str) -> None:
        self.pipeline.publish(Batch.of(FIRST_SOURCE, clock.now(), [Loss(fault)]))
