"""The watched processes of this machine. A process is forgotten as soon as it has ended."""

import threading
import time
from collections.abc import Sequence

from liveprof import faults
from liveprof.linux.process import ProcessHandle
from liveprof.log import LOG
from liveprof.monitor.discovery.workers import WorkerSearch
from liveprof.monitor.hosts.host import SourceContext
from liveprof.monitor.options import SLOW_TICK_SECONDS
from liveprof.monitor.process.forks import ForkChannels, Heir
from liveprof.monitor.process.process_monitor import ProcessMonitor
from liveprof.pollers.host import HostPoller
from liveprof.sampler.client import SamplerClient
from liveprof.sampler.launch import Settings

# Once the hooks are on, spans and functions get this long to connect. The GIL may never come free.
INSTRUMENT_TIMEOUT_SECONDS = 2.0
SEARCH_SECONDS = 1.0
STAGE_SEARCH_SECONDS = 0.2  # The search is quicker while a script is between 2 of its Pythons.
MANY_PROCESSES = 4  # Once this many have been alive together, ticks are slow.
# These limits are on living processes. Forks, such as DataLoader workers, have the lower one, so
# that they leave room for restarted ranks.
MAX_PROCESSES = 512
MAX_MINOR_PROCESSES = 384
_TOO_MANY = "Too many processes were running at once for liveprof to watch them all."


class LocalHostMonitor:
    def __init__(self, processes: Sequence[ProcessHandle], context: SourceContext) -> None:
        self._context = context
        self.poller = HostPoller()
        options = context.options.current
        settings = Settings(options.stack_rate, options.heap_budget)
        self._sampler = (
            SamplerClient(context.publish, settings, is_in_target=options.is_in_target)
            if any(settings) and not options.counts_work_only
            else None
        )
        self._lock = threading.RLock()
        self._by_process: dict[ProcessHandle, ProcessMonitor] = {}
        self._stop = threading.Event()
        self._hooked_at: float | None = None
        self._has_had_many = False
        self.unwatched = 0  # How many processes were past the limit.
        follows_workers = options.follows_workers
        self._forks = ForkChannels(self._watch_heir)
        self._follows_forks = follows_workers or options.follows_forks
        self._search = WorkerSearch(
            processes if follows_workers else (),
            self._forks.is_young_heir,
            lambda: context.options.current.requests,
        )
        # A process that the user has named gets a source even if it has just exited.
        for process in self._search.first_stages() if follows_workers else processes:
            self._watch(process, MAX_PROCESSES)
        if follows_workers:
            self._look_for_workers()
            faults.start_thread("search", self._keep_looking)

    @property
    def process_monitors(self) -> list[ProcessMonitor]:
        return list(self._by_process.values())

    def watch(self, process: ProcessHandle, *, is_minor: bool = False) -> ProcessMonitor | None:
        """From any thread. Returns None past the limit, after an exit, or once we are stopping."""
        if not process.is_alive():  # It may have been retired, and must not get a second source.
            return None
        return self._watch(process, MAX_MINOR_PROCESSES if is_minor else MAX_PROCESSES)

    def _watch_heir(self, heir: Heir) -> None:
        with self._lock:
            known = self._by_process.get(heir.process)
            if known and known.attachment.inherit(heir):
                return
            if known and not heir.process.is_alive():  # Its source has just ended without its ops.
                heir, known = heir.as_gone(), None
            if known or not self._watch(heir.process, MAX_MINOR_PROCESSES, heir):
                heir.turn_away()

    def _watch(
        self, process: ProcessHandle, limit: int, heir: Heir | None = None
    ) -> ProcessMonitor | None:
        with self._lock:
            if process in self._by_process or self._stop.is_set():
                return self._by_process.get(process)
            if self._has_living(limit):
                LOG.warning("pid %d is past the limit on processes", process.pid)
                self.unwatched += 1
                self.process_monitors[0].add_notice("workers", _TOO_MANY)
                return None
            self._has_had_many = self._has_had_many or self._has_living(MANY_PROCESSES - 1)
            forks = self._forks if self._follows_forks else None
            monitor = self._by_process[process] = ProcessMonitor(
                process,
                self._context,
                self.poller,
                self._tick_seconds,
                self._retire,
                forks,
                heir,
                self._sampler,
            )
            return monitor

    def _has_living(self, count: int) -> bool:
        """A process is only retired at its next poll, so the kernel is asked which are alive."""
        watched = self._by_process
        return len(watched) >= count and sum(each.is_alive() for each in watched) >= count

    def _retire(self, process: ProcessHandle) -> None:
        with self._lock:
            del self._by_process[process]

    def _tick_seconds(self) -> float:
        """It stays slow once it has been, since each change sends every process a new plan."""
        asked = self._context.options.current.tick_seconds
        return SLOW_TICK_SECONDS if self._has_had_many else asked

    def _keep_looking(self) -> None:
        while not self._stop.wait(SEARCH_SECONDS if self._by_process else STAGE_SEARCH_SECONDS):
            self._look_for_workers()

    def _look_for_workers(self) -> None:
        for worker, is_minor in self._search.new_beneath(list(self._by_process)):
            self.watch(worker, is_minor=is_minor)

    @property
    def living_sources(self) -> list[int]:
        return [each.source for each in self.process_monitors]

    @property
    def has_finished(self) -> bool:
        is_awaiting_a_stage = not self._stop.is_set() and self._search.living_roots
        return not (self._by_process or is_awaiting_a_stage)

    @property
    def is_ready(self) -> bool:
        attachments = [each.attachment for each in self.process_monitors]
        if not all(each.is_hooked for each in attachments):
            return False
        self._hooked_at = self._hooked_at or time.monotonic()
        has_waited = time.monotonic() - self._hooked_at > INSTRUMENT_TIMEOUT_SECONDS
        return has_waited or all(each.is_instrumented for each in attachments)

    @property
    def is_capturing(self) -> bool:
        return any(each.attachment.is_capturing for each in self.process_monitors)

    def capture(self, seconds: float) -> None:
        for each in self.process_monitors:
            each.attachment.capture(seconds)

    def measure_memory(self) -> None:
        if self._sampler:
            self._sampler.measure_memory()

    def notify_options_changed(self) -> None:
        for each in self.process_monitors:
            each.attachment.request_refresh()

    def apply_options(self) -> None:
        """Returns once the hooks of every process follow the present options."""
        for each in self.process_monitors:
            each.attachment.apply_options()

    def flush(self) -> None:
        """Returns once all that the hooks have counted so far is published."""
        for each in self.process_monitors:
            each.attachment.flush()

    def source_line(self, source: int, file: str, number: int) -> str | None:
        for each in self.process_monitors:
            if each.source == source:
                return each.attachment.state.python.source_line(file, number)
        return None

    def ask_to_stop(self) -> None:
        self._forks.close()
        with self._lock:
            self._stop.set()
        for each in self.process_monitors:
            each.ask_to_stop()

    def await_stop(self, deadline: float) -> None:
        for each in self.process_monitors:
            each.await_stop(deadline)
        self.poller.close()
        if self._sampler:
            self._sampler.close()
