"""A monitor on the very process that it runs in, for the Python API."""

import contextlib
import os
import signal
import sys
import threading
from pathlib import Path

from liveprof import faults
from liveprof.analysis.model.snapshot import Snapshot
from liveprof.attach.connect import rendezvous
from liveprof.attach.connect.launch import Launcher
from liveprof.engines import ADAPTERS
from liveprof.errors import LiveprofError
from liveprof.formats.recording.series import Destination
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.monitor import Monitor
from liveprof.monitor.options import Options
from liveprof.monitor.recording.recorder import Recorder
from liveprof.shim import loader

HOOK_TIMEOUT_SECONDS = 2.0


class OwnProcess:
    """It starts with collection off.

    A KeyboardInterrupt can strike the program's thread between any two instructions. So one thread
    of ours both starts and ends the monitor, and the program's thread only asks and waits.
    """

    def __init__(
        self,
        output: str | os.PathLike[str] | None,
        *,
        force: bool,
        exact: bool,
        kernels: bool,
        stack_rate: float,
        heap_budget: float,
    ) -> None:
        self._destination = None if output is None else Destination(Path(output), force)
        options = Options(
            exact,
            stack_rate=stack_rate,
            heap_budget=heap_budget,
            kernels=kernels,
            how_to_time_kernels="add kernels=True",
            is_in_target=True,
            may_inject=False,
            is_collecting=False,
        )
        self._initial_options = options
        self._monitor: Monitor | None = None
        self._imports: loader.ImportWatcher | None = None
        self._error: Exception | None = None
        self._is_disowned = False
        # Our thread and `close` race to claim the start. `setdefault` settles that atomically.
        self._claim: dict[str, str] = {}
        self._has_started, self._must_end, self._has_ended = _Flag(), _Flag(), _Flag()

    def start(self) -> None:
        """The caller must call `close` afterwards, even if this raises."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        try:
            # Our threads inherit this mask, so that they take no signal that the program waits for.
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            faults.start_thread("liveprof", self._run)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._has_started.wait()
        if error := self._error:
            self._error = None
            raise error
        if self._imports:
            sys.meta_path.insert(0, self._imports)

    def _run(self) -> None:
        if self._claim.setdefault("taken by", "thread") != "thread":
            return
        try:
            with contextlib.ExitStack() as running:
                self._begin(running)
                self._has_started.set()
                self._must_end.wait()
        except LiveprofError as error:
            self._error = error
        except Exception as error:
            self._error = LiveprofError(faults.report(faults.describe(error)))
        finally:
            self._has_started.set()
            self._has_ended.set()

    def _begin(self, running: contextlib.ExitStack) -> None:
        process = ProcessHandle.find(int(os.readlink("/proc/self")))
        try:
            if rendezvous.find(process.pid) is None:
                loader.start_shim()
        except OSError as error:
            raise LiveprofError(f"liveprof cannot start in this process: {error}.") from None
        recorder = Recorder(self._destination) if self._destination else None
        self._monitor = running.enter_context(Monitor([], self._initial_options, recorder))
        process_monitor = self._monitor.local.watch(process)
        assert process_monitor
        # Remove the hooks before disconnecting, since the program may be about to time itself.
        running.callback(self.set_collecting, False)
        launcher = running.enter_context(contextlib.closing(Launcher()))
        launcher.serve(lambda _: process_monitor.refresh_now(HOOK_TIMEOUT_SECONDS), lambda: None)
        engines = [adapter.module for adapter in ADAPTERS]
        self._imports = loader.ImportWatcher(engines, "liveprof_await_hooks", launcher.name)
        process_monitor.refresh_now(HOOK_TIMEOUT_SECONDS)
        process_monitor.attachment.stacks.flush()  # The sampler answers once it has started.

    def set_collecting(self, is_collecting: bool) -> None:
        if self._monitor:
            self._monitor.set_collecting(is_collecting)

    def snapshot(self) -> Snapshot:
        if self._is_disowned:
            raise LiveprofError(
                "This profile belongs to the process that this one was forked from."
            )
        assert self._monitor
        self._monitor.local.flush()
        return self._monitor.snapshot()

    def close(self) -> None:
        """If this is interrupted, the monitor still ends. Call it again to wait for that."""
        self._must_end.set()
        self._stop_watching_imports()
        if self._claim.setdefault("taken by", "close") != "close":
            self._has_ended.wait()

    def check_outcome(self, *, went_well: bool) -> None:
        """Call this after `close`. Raises if the recording is incomplete or at another path."""
        if self._error:
            raise self._error
        if self._monitor and (errors := self._monitor.errors):
            raise LiveprofError(" ".join(errors))
        for recorder in self._monitor.pipeline.recorders if self._monitor else ():
            if went_well:
                recorder.replace_old_file()
            if recorder.kept_old_file:
                raise LiveprofError(recorder.kept_old_file)

    def disown(self) -> None:
        """Call this in a forked child, which has none of the monitor's threads."""
        self._is_disowned = True
        self._stop_watching_imports()
        if self._monitor and self._monitor.pipeline.recorder:
            self._monitor.pipeline.recorder.disown()

    def _stop_watching_imports(self) -> None:
        if self._imports and self._imports in sys.meta_path:
            sys.meta_path.remove(self._imports)


class _Flag:
    """An event for one waiter. An interrupt could leave a `threading.Event` locked."""

    def __init__(self) -> None:
        self._is_set = False
        self._gate = threading.Lock()
        self._gate.acquire()

    def set(self) -> None:
        self._is_set = True
        with contextlib.suppress(RuntimeError):
            self._gate.release()

    def wait(self) -> None:
        while not self._is_set:
            self._gate.acquire()
