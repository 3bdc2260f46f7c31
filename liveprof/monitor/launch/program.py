"""A program that liveprof has started, and the monitor that follows it and its children."""

import contextlib
import functools
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Generic, Protocol, TypeVar

from liveprof import shim
from liveprof.attach.connect.launch import NVTX_PACKAGE_VARIABLE, Launcher
from liveprof.linux import proc, yama
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.launch.kept_program import OutputQueue
from liveprof.monitor.launch.log_source import LogSource
from liveprof.monitor.monitor import Monitor
from liveprof.monitor.options import Options
from liveprof.monitor.recording.recorder import Recorder
from liveprof.pollers import command_line
from liveprof.pollers.process import describe
from liveprof.protocol.events.core import ProcessTimes
from liveprof.protocol.schema import Event

HOOK_TIMEOUT_SECONDS = 3.0  # This is longer than the 2 seconds that a program waits.

_NVTX_VARIABLE = "NVTX_INJECTION64_PATH"
_GAVE_UP = "The process stopped waiting for hooks after 2 seconds, so its first ops may be missing."


class Child(Protocol):
    """A `subprocess.Popen`, or a `KeptProgram`."""

    pid: int
    returncode: Any

    def poll(self) -> int | None: ...

    def send_signal(self, number: int, /) -> None: ...


ChildT = TypeVar("ChildT", bound=Child, covariant=True)


def direct_spawner(**options: Any) -> Callable[..., subprocess.Popen[Any]]:
    """Starts a direct child, which inherits the descriptors that liveprof was given.

    liveprof's own descriptors all close on exec.
    """
    return functools.partial(subprocess.Popen, close_fds=False, **options)


class LaunchedProgram(Generic[ChildT]):
    def __init__(
        self,
        command: Sequence[str],
        options: Options,
        recorder: Recorder | None,
        env: dict[str, str],
        spawn: Callable[..., ChildT],
    ) -> None:
        launcher = self._launcher = Launcher()
        # These need the shim even with no engine. Under a strict Yama, so do Python's stacks.
        if options.probes or options.functions or (yama.scope() or 0) > yama.ONLY_ANCESTORS:
            env = env | {"LIVEPROF_AT_ONCE": "1"}
        if options.requests:
            env = env | {"LIVEPROF_REQUESTS": "1"}
        if options.wants_nvtx and not os.environ.get(_NVTX_VARIABLE):
            env = env | {_NVTX_VARIABLE: str(shim.LIBRARY)}
            env |= {NVTX_PACKAGE_VARIABLE: "1"} if options.wants_nvtx_package else {}
        self.process = launcher.start(command, env, spawn)
        # `ProcessHandle.find` would refuse a program that has already exited.
        handle = ProcessHandle(self.process.pid, proc.stat(self.process.pid).start_ticks)
        shown = command_line.describe(command, is_full=options.full_command)
        self._definition = describe(handle, 0)._replace(command=shown)
        self.monitor = Monitor(
            [handle],
            replace(options, follows_forks=True),
            recorder,
            status_of_child=lambda pid: self.process.poll() if pid == handle.pid else None,
        )
        self._stop_signal = signal.SIGTERM
        # Each greeting has a thread of its own, which calls `_hook` and then `_note_late_hooks`.
        self._greeting = threading.local()
        launcher.serve(self._hook, self._note_late_hooks)

    def stop_watching(self) -> None:
        self._launcher.close()
        self.monitor.close()

    def read_output_from(self, output: OutputQueue) -> None:
        def description() -> list[Event]:
            return [self._definition, ProcessTimes(0, 0), *self.monitor.local.poller.events]

        self.monitor.follow(LogSource(output, description, lambda: self.process.poll() is None))

    def _hook(self, process: ProcessHandle) -> None:
        process_monitor = self._greeting.process_monitor = self.monitor.local.watch(process)
        if process_monitor:
            process_monitor.refresh_now(HOOK_TIMEOUT_SECONDS)

    def _note_late_hooks(self) -> None:
        """The process is not looked up again, because a brief one has been retired by now."""
        if process_monitor := self._greeting.process_monitor:
            process_monitor.add_notice("start", _GAVE_UP)

    def stop(self) -> None:
        """Sends SIGTERM to the program's own process group, or from the second call on SIGKILL."""
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, self._stop_signal)
        self._stop_signal = signal.SIGKILL
