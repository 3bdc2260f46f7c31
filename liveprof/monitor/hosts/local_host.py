"""The watched processes of this machine."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from liveprof import faults
from liveprof.cpython.heap import UnreadableError
from liveprof.linux.process import ProcessHandle
from liveprof.log import LOG
from liveprof.monitor.discovery.workers import WorkerSearch
from liveprof.monitor.hosts.host import SourceContext
from liveprof.monitor.options import Options
from liveprof.monitor.process.process_monitor import ProcessMonitor
from liveprof.pollers.host import HostPoller
from liveprof.protocol.events import SourceLine

# How long to wait for the target's Python once the hooks are on. Its GIL may never come free.
SETTLE_SECONDS = 2.0
SEARCH_SECONDS = 1.0
STAGE_SECONDS = 0.2  # Between two stages of a script.
MANY_PROCESSES = 4
MAX_PROCESSES = 512
MAX_MINOR = 384  # DataLoaders fork anew in each epoch, and must leave room for restarted ranks.
_TOO_MANY = "It has started too many processes for liveprof to watch them all."


class LocalHostMonitor:
    def __init__(
        self, processes: Sequence[ProcessHandle], options: Options, wiring: SourceContext
    ) -> None:
        self._options = options
        self._wiring = wiring
        self.poller = HostPoller()
        self._watching = threading.Lock()
        self._by_process: dict[ProcessHandle, ProcessMonitor] = {}
        self._stop = threading.Event()
        self._hooked_at: float | None = None
        self.unwatched = 0  # Processes past the limit.
        self._search = WorkerSearch(processes if options.follows_workers else ())
        for process in self._search.first_stages() if options.follows_workers else processes:
            self.watch(process)
        if options.follows_workers:
            self._look_for_workers()
            faults.start_thread("search", self._keep_looking)

    @property
    def watchers(self) -> list[ProcessMonitor]:
        return list(self._by_process.values())

    def watch(self, process: ProcessHandle, limit: int = MAX_PROCESSES) -> ProcessMonitor | None:
        """From any thread. None past the limit, or when it is too late."""
        with self._watching:
            if process not in self._by_process and not self._stop.is_set():
                if len(self._by_process) >= limit:
                    LOG.warning("pid %d is past the limit on processes", process.pid)
                    self.unwatched += 1
                    self.watchers[0].inside.knowledge.gaps["workers"] = _TOO_MANY
                    self.watchers[0].inside.announce()
                    return None
                self._by_process[process] = ProcessMonitor(
                    process, self._options, self.poller, self._wiring
                )
                for watcher in self.watchers if len(self._by_process) >= MANY_PROCESSES else ():
                    watcher.slow_down()
            return self._by_process.get(process)

    def _keep_looking(self) -> None:
        while not self._stop.wait(SEARCH_SECONDS if self.living_sources else STAGE_SECONDS):
            self._look_for_workers()

    def _look_for_workers(self) -> None:
        living = [
            each for each, watcher in list(self._by_process.items()) if watcher.thread.is_alive()
        ]
        for worker, is_minor in self._search.new_beneath(living):
            self.watch(worker, MAX_MINOR if is_minor else MAX_PROCESSES)

    @property
    def living_sources(self) -> list[int]:
        return [watcher.source for watcher in self.watchers if watcher.thread.is_alive()]

    @property
    def has_finished(self) -> bool:
        is_awaiting_a_stage = not self._stop.is_set() and self._search.living_roots
        return not (self.living_sources or is_awaiting_a_stage)

    @property
    def is_ready(self) -> bool:
        if not all(watcher.is_hooked for watcher in self.watchers):
            return False
        self._hooked_at = self._hooked_at or time.monotonic()
        has_waited = time.monotonic() - self._hooked_at > SETTLE_SECONDS
        return has_waited or all(watcher.is_settled for watcher in self.watchers)

    @property
    def is_capturing(self) -> bool:
        return any(watcher.inside.is_capturing for watcher in self.watchers)

    def capture(self, seconds: float) -> None:
        for watcher in self.watchers:
            watcher.inside.capture(seconds)

    def time_kernels(self, is_wanted: bool) -> None:
        with self._watching:
            self._options = replace(self._options, kernels=is_wanted)
        for watcher in self.watchers:
            watcher.time_kernels(is_wanted)

    def python_stack(self, source: int, tid: int) -> list[SourceLine]:
        for watcher in self.watchers:
            if watcher.source == source:
                return watcher.inside.knowledge.python.stack(tid)
        raise UnreadableError("the thread has ended")

    def ask_to_stop(self) -> None:
        with self._watching:
            self._stop.set()
        for watcher in self.watchers:
            watcher.ask_to_stop()

    def await_stop(self, deadline: float) -> None:
        for watcher in self.watchers:
            watcher.thread.join(max(deadline - time.monotonic(), 0))
        self.poller.close()
