"""Where the screens get their snapshots."""

from typing import Protocol

from liveprof.analysis.snapshot import Snapshot
from liveprof.monitor.monitor import Monitor
from liveprof.monitor.output_log import OutputLog
from liveprof.monitor.program import LaunchedProgram
from liveprof.protocol.events import Line


class Feed(Protocol):
    def snapshot(self) -> Snapshot: ...

    def python_stack(self, source: int, tid: int) -> list[Line]:
        """May wait for ever. Raises LiveprofError with the reason if there is none."""

    @property
    def is_recording(self) -> bool: ...

    @property
    def failures(self) -> list[str]: ...


class Program(Protocol):
    """One that liveprof has started."""

    def output(self) -> list[str]: ...

    def is_running(self) -> bool: ...

    def stop(self) -> None: ...


class LiveProgram:
    def __init__(self, program: LaunchedProgram, log: OutputLog) -> None:
        self._process = program.process
        self.output = log.last_lines
        self.stop = program.stop

    def is_running(self) -> bool:
        return self._process.poll() is None


class LiveFeed:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def snapshot(self) -> Snapshot:
        return self._monitor.snapshot()

    def python_stack(self, source: int, tid: int) -> list[Line]:
        return self._monitor.python_stack(source, tid)

    @property
    def is_recording(self) -> bool:
        recorder = self._monitor.recorder
        return bool(recorder and not recorder.failure and not self._monitor.have_all_exited)

    @property
    def failures(self) -> list[str]:
        return self._monitor.failures
