"""Lets a command finish in good order when a signal asks it to end."""

import math
import signal
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from liveprof.monitor.monitor import Monitor

POLL_SECONDS = 0.02
LONGEST_POLL_SECONDS = 0.2


class Interruption:
    """Turns SIGINT, SIGTERM and SIGHUP into a flag."""

    def __init__(self) -> None:
        self.signal: signal.Signals | None = None
        self._earlier: dict[int, Any] = {}
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            is_under_nohup = (
                name == "SIGHUP" and number and signal.getsignal(number) is signal.SIG_IGN
            )
            if number and not is_under_nohup:
                self._earlier[number] = signal.signal(number, self._on_signal)

    def restore_handlers(self) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    @property
    def is_set(self) -> bool:
        return self.signal is not None

    def _on_signal(self, number: int, _: object) -> None:
        self.signal = signal.Signals(number)

    def wait(
        self, monitor: "Monitor", seconds: float = math.inf, until: Callable[[], bool] = bool
    ) -> None:
        """Also returns at a signal, at an error, and when all processes have exited."""
        deadline = time.monotonic() + seconds
        pause = POLL_SECONDS
        while not (self.is_set or monitor.have_all_exited or monitor.errors or until()):
            if (left := deadline - time.monotonic()) <= 0:
                return
            time.sleep(min(left, pause))
            pause = min(pause * 1.02, LONGEST_POLL_SECONDS)
