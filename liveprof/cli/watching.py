"""What `attach` and `record` share: starting a monitor, and waiting on it with no screen."""

import argparse
import math
import signal
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from liveprof.analysis import words
from liveprof.cli.messages import say
from liveprof.errors import LiveprofError

if TYPE_CHECKING:
    from liveprof.monitor.monitor import Monitor

POLL_SECONDS = 0.02


def start_monitor(arguments: argparse.Namespace) -> "Monitor":
    if sys.platform != "linux":
        raise LiveprofError("Watching a process needs Linux. Here, liveprof can read recordings.")
    from liveprof.linux.process import ProcessHandle
    from liveprof.monitor.monitor import Monitor
    from liveprof.monitor.options import Options
    from liveprof.monitor.recorder import Recorder

    processes = [ProcessHandle.find(pid) for pid in arguments.pids]
    recorder = Recorder(arguments.output, force=arguments.force) if arguments.output else None
    return Monitor(processes, Options(arguments.exact, arguments.ignore_seccomp), recorder)


def raise_failures(monitor: "Monitor") -> None:
    if monitor.failures:
        raise LiveprofError(" ".join(monitor.failures))


def say_caveats(monitor: "Monitor", already_said: set[str]) -> None:
    for process in monitor.snapshot().processes:
        for caveat in words.caveats(process):
            if (message := f"pid {process.origin.pid}: {caveat}") not in already_said:
                already_said.add(message)
                say(message)


class Interruption:
    """Turns the signals that ask us to end into a flag, so that we can end in good order."""

    def __init__(self) -> None:
        self.has_come = False
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            is_under_nohup = (
                name == "SIGHUP" and number and signal.getsignal(number) is signal.SIG_IGN
            )
            if number and not is_under_nohup:
                signal.signal(number, self._note)

    def _note(self, *_: object) -> None:
        self.has_come = True

    def wait(
        self, monitor: "Monitor", seconds: float = math.inf, until: Callable[[], bool] = bool
    ) -> None:
        deadline = time.monotonic() + seconds
        while not (self.has_come or monitor.have_all_exited or monitor.failures or until()):
            if (left := deadline - time.monotonic()) <= 0:
                return
            time.sleep(min(left, POLL_SECONDS))
