"""Watches processes, and hands their batches to the analysis and the recorder."""

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from types import TracebackType

from liveprof.analysis.analysis import Analysis
from liveprof.analysis.snapshot import Snapshot
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.options import Options
from liveprof.monitor.recorder import Recorder
from liveprof.monitor.watcher import Watcher
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import Line
from liveprof.protocol.guest import GuestError

# How long to wait for the target's Python once the hooks are on. Its GIL may never come free.
SETTLE_SECONDS = 2.0
MAX_PROCESSES = 512


class Monitor:
    """A context manager: on the way out, the hooks come off and the recording is finished."""

    def __init__(
        self, processes: Sequence[ProcessHandle], options: Options, recorder: Recorder | None = None
    ) -> None:
        self.recorder = recorder
        self._analysis = Analysis()
        self._folding = threading.Lock()
        self._faults: list[str] = []
        self._hooked_at: float | None = None
        self._options = options
        self._source_ids = itertools.count()
        self._watching = threading.Lock()
        self._by_process: dict[ProcessHandle, Watcher] = {}
        self._is_closed = False
        self.unwatched = 0  # Processes past the limit.
        for process in processes:
            self.watch(process)

    @property
    def _watchers(self) -> list[Watcher]:
        return list(self._by_process.values())

    def watch(self, process: ProcessHandle) -> Watcher | None:
        """From any thread. None past the limit, or when it is too late."""
        with self._watching:
            if process not in self._by_process and not self._is_closed:
                if len(self._by_process) == MAX_PROCESSES:
                    self.unwatched += 1
                    return None
                self._by_process[process] = Watcher(
                    process, self._source_ids, self._options, self._publish, self._start_thread
                )
            return self._by_process.get(process)

    def python_stack(self, source: int, tid: int) -> list[Line]:
        """Waits for the target's GIL. Raises GuestError with the reason if there is none."""
        for watcher in self._watchers:
            if watcher.source == source:
                return watcher.inside.python_stack(tid)
        raise GuestError("the thread has ended")

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        with self._watching:
            self._is_closed = True
        for watcher in self._watchers:
            watcher.ask_to_stop()
        for watcher in self._watchers:
            watcher.thread.join()
        if self.recorder:
            self.recorder.finish()

    def snapshot(self) -> Snapshot:
        with self._folding:
            return self._analysis.snapshot()

    @property
    def is_ready(self) -> bool:
        """Whether every hook that can be had is live."""
        if not all(watcher.is_hooked for watcher in self._watchers):
            return False
        self._hooked_at = self._hooked_at or time.monotonic()
        has_waited = time.monotonic() - self._hooked_at > SETTLE_SECONDS
        return has_waited or all(watcher.is_settled for watcher in self._watchers)

    @property
    def have_all_exited(self) -> bool:
        return not any(watcher.thread.is_alive() for watcher in self._watchers)

    @property
    def failures(self) -> list[str]:
        """What has gone wrong in liveprof itself."""
        recording = self.recorder.failure if self.recorder else None
        return [*self._faults, *filter(None, [recording])]

    def _publish(self, batch: Batch) -> None:
        with self._folding:
            if self.recorder:
                self.recorder.add(batch)
            self._analysis.add(batch)

    def _start_thread(self, body: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                body()
            except Exception as error:  # A traceback would be drawn over, or lost with the screen.
                self._faults.append(f"liveprof has a bug, and stopped collecting: {error!r}")

        thread = threading.Thread(target=run, name="monitor", daemon=True)
        thread.start()
        return thread
