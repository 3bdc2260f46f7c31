"""Where the screens get their snapshots."""

from typing import Protocol

from liveprof.analysis.snapshot import Snapshot
from liveprof.monitor.monitor import Monitor


class Feed(Protocol):
    def snapshot(self) -> Snapshot: ...

    @property
    def is_recording(self) -> bool: ...

    @property
    def failures(self) -> list[str]: ...


class LiveFeed:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def snapshot(self) -> Snapshot:
        return self._monitor.snapshot()

    @property
    def is_recording(self) -> bool:
        recorder = self._monitor.recorder
        return bool(recorder and not recorder.failure and not self._monitor.have_all_exited)

    @property
    def failures(self) -> list[str]:
        return self._monitor.failures
