"""Waits for a program, and passes on the signals that liveprof receives in its place."""

import contextlib
import os
import signal
import subprocess
import sys
import time

from liveprof.linux import proc
from liveprof.monitor.launch.program import Child

FORWARDED = {signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}
# SIGHUP is never forwarded. If the terminal hangs up, the kernel signals the program itself.
AWAITED = {*FORWARDED, signal.SIGCHLD, signal.SIGHUP}
GROUP_DELAY_SECONDS = 0.05  # `timeout`, for one, signals its child and then the whole group.


class _GroupSignalDetector:
    """A process in our group with these signals blocked.

    A signal that was sent to the whole group is pending here too. It must not be forwarded, since
    the program has it already, and many programs take a repeat as "quit now, without saving".
    """

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", "import os; os.read(0, 1)"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def has_received(self, number: int) -> bool:
        return bool(int(proc.status(self._process.pid)["ShdPnd"], 16) >> (number - 1) & 1)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def wait_for(program: Child) -> None:
    """`AWAITED` must be blocked in every thread."""
    detector = _GroupSignalDetector()
    while program.poll() is None:
        arrived = signal.sigtimedwait(AWAITED, 1.0)
        if arrived is None or arrived.si_signo not in FORWARDED:
            continue
        time.sleep(GROUP_DELAY_SECONDS)
        went_to_group = detector.has_received(arrived.si_signo)
        if went_to_group:
            signal.sigtimedwait({arrived.si_signo}, 0)
            detector.close()
            detector = _GroupSignalDetector()
        with contextlib.suppress(ProcessLookupError):
            if not went_to_group or os.getpgid(program.pid) != os.getpgrp():
                program.send_signal(arrived.si_signo)
    detector.close()


class ScreenRelay:
    """For a program on a terminal of its own, which no signal to our group or terminal reaches."""

    def __init__(self, program: Child) -> None:
        self._program = program
        self._has_forwarded = self.has_hung_up = False
        for number in (*FORWARDED, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._on_signal)

    @property
    def is_set(self) -> bool:
        """Whether it is time for the screen to end."""
        return self.has_hung_up or (self._has_forwarded and self._program.poll() is not None)

    def _on_signal(self, number: int, _: object) -> None:
        if number == signal.SIGHUP:
            self.has_hung_up = True
        else:
            self._has_forwarded = True
            self._program.send_signal(number)
