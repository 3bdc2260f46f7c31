"""A monitor on the very process that it runs in, for the Python API."""

import contextlib
import os
import signal
import sys
from pathlib import Path

from liveprof.analysis.snapshot import Snapshot
from liveprof.errors import LiveprofError
from liveprof.formats.recording.series import Destination
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.monitor import Monitor
from liveprof.monitor.options import Options
from liveprof.monitor.recorder import Recorder
from liveprof.probes import PROBES
from liveprof.shim import loader
from liveprof.target import rendezvous

HOOK_SECONDS = 2.0


class OwnProcess:
    """It starts with collection off."""

    def __init__(
        self, output: str | os.PathLike[str] | None, *, force: bool, exact: bool, kernels: bool
    ) -> None:
        process = ProcessHandle.find(int(os.readlink("/proc/self")))
        try:
            if rendezvous.find(process.pid) is None:
                loader.start_shim()
        except OSError as error:
            raise LiveprofError(f"liveprof cannot start in this process: {error}.") from None
        # Our threads inherit this. Or they would take signals that the program means to wait for.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            recorder = Recorder(Destination(Path(output), force)) if output is not None else None
            options = Options(exact, kernels=kernels, may_inject=False, is_collecting=False)
            self._monitor = Monitor([], options, recorder)
            watcher = self._monitor.local.watch(process)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        assert watcher
        self._watcher = watcher
        self._is_disowned = False
        self._imports = loader.ImportWatcher([probe.module for probe in PROBES], self._hurry)
        sys.meta_path.insert(0, self._imports)
        self._hurry()

    def _hurry(self) -> None:
        self._watcher.hurry(HOOK_SECONDS)

    def set_collecting(self, is_collecting: bool) -> None:
        inside = self._watcher.inside
        if is_collecting != inside.knowledge.is_collecting:
            inside.set_collecting(is_collecting)

    def snapshot(self) -> Snapshot:
        if self._is_disowned:
            raise LiveprofError(
                "This profile belongs to the process that this one was forked from."
            )
        self._watcher.inside.flush()
        return self._monitor.snapshot()

    def close(self) -> None:
        self._stop_watching_imports()
        # Now, not when the shim notices that we have gone: the program may be about to time itself.
        self.set_collecting(False)
        self._monitor.close()
        if failures := self._monitor.failures:
            raise LiveprofError(" ".join(failures))

    def disown(self) -> None:
        """In a forked child."""
        self._is_disowned = True
        self._stop_watching_imports()
        if self._monitor.recorder:
            self._monitor.recorder.disown()

    def _stop_watching_imports(self) -> None:
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(self._imports)
