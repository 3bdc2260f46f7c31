"""A program that liveprof has started, and the monitor that follows it and its children."""

import contextlib
import os
import signal
from collections.abc import Sequence
from typing import Any

from liveprof.linux import proc
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.monitor import Monitor
from liveprof.monitor.options import Options
from liveprof.monitor.recorder import Recorder
from liveprof.target.launch import Launcher

HOOK_SECONDS = 3.0  # Longer than a program waits.


class LaunchedProgram:
    """`popen_options` are those of `subprocess.Popen`."""

    def __init__(
        self,
        command: Sequence[str],
        options: Options,
        recorder: Recorder | None,
        env: dict[str, str],
        **popen_options: Any,
    ) -> None:
        launcher = Launcher()
        self.process = launcher.start(command, env, **popen_options)
        # Not `find`, which refuses one that has already exited.
        handle = ProcessHandle(self.process.pid, proc.stat(self.process.pid).start_ticks)
        self.monitor = Monitor([handle], options, recorder)
        self._stop_signal = signal.SIGTERM
        launcher.serve(self._hook, self._note_gap)

    def _hook(self, process: ProcessHandle) -> None:
        if watcher := self.monitor.watch(process):
            watcher.hurry(HOOK_SECONDS)

    def _note_gap(self, process: ProcessHandle) -> None:
        if process.is_alive() and (watcher := self.monitor.watch(process)):
            watcher.inside.knowledge.has_missed_start = True
            watcher.inside.announce()

    def stop(self) -> None:
        """Asks its process group to end; the second time, kills it. It must have its own."""
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, self._stop_signal)
        self._stop_signal = signal.SIGKILL
