"""The terminal that a program gets while the screen has the real one."""

import contextlib
import fcntl
import os
import re
import tempfile
import termios
import threading
from typing import BinaryIO

import psutil

from liveprof.attach.arch import Syscall
from liveprof.attach.inject import waits
from liveprof.linux import proc
from liveprof.monitor.launch.output_keeper import KEPT_BYTES

TAIL_BYTES = 128 << 10
MAX_LINE = 1000
_COLOURS_AND_MOVES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_STREAMS = ("stdin", "stdout", "stderr")
_OUTPUT_MODES, _LOCAL_MODES = 1, 3


class ProgramTerminal:
    def __init__(self) -> None:
        self.source, self.end = os.openpty()
        self._name = os.ttyname(self.end)
        # A stream that the user has sent elsewhere stays there.
        self.streams = [name for number, name in enumerate(_STREAMS) if _is_our_terminal(number)]
        fcntl.ioctl(self.end, termios.TIOCSWINSZ, fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8)))
        modes = termios.tcgetattr(self.end)
        modes[_OUTPUT_MODES] &= ~termios.ONLCR  # Keep carriage returns out of the log.
        termios.tcsetattr(self.end, termios.TCSANOW, modes)
        self.log: str | None = None
        with contextlib.suppress(OSError):
            descriptor, self.log = tempfile.mkstemp(prefix="liveprof-", suffix=".log")
            os.close(descriptor)
        self._lock = threading.Lock()
        self._latest = bytearray()
        self._total = self._shown_total = 0
        self._lines: list[str] = []

    def add_output(self, block: bytes) -> None:
        with self._lock:
            self._latest += block
            del self._latest[:-KEPT_BYTES]
            self._total += len(block)

    def last_lines(self) -> list[str]:
        if self._total != self._shown_total:
            with self._lock:
                tail, self._shown_total = self._latest[-TAIL_BYTES:], self._total
            text = _COLOURS_AND_MOVES.sub("", tail.decode(errors="replace"))
            # A progress bar draws over itself, so only its last state counts.
            lines = (line.rstrip("\r") for line in text.removesuffix("\n").split("\n"))
            self._lines = [line.rpartition("\r")[2].expandtabs()[:MAX_LINE] for line in lines]
        return self._lines

    def write_to(self, stream: BinaryIO) -> int:
        """Writes the latest output. Returns how many earlier bytes were not kept."""
        stream.write(self._latest)
        stream.flush()
        return self._total - len(self._latest)

    def remove_log(self) -> None:
        if self.log:
            with contextlib.suppress(OSError):
                os.unlink(self.log)

    def type(self, text: str) -> None:
        with contextlib.suppress(OSError):
            os.write(self.source, text.encode())

    @property
    def hides_input(self) -> bool:
        """Whether a password is asked for. A line editor has no echo either, but no line mode."""
        modes = termios.tcgetattr(self.source)[_LOCAL_MODES]
        return bool(modes & termios.ICANON and not modes & termios.ECHO)

    def is_read_by(self, pid: int) -> bool:
        """Whether the main thread of this process, or of one beneath it, waits for input here."""
        try:
            family = [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
        except psutil.Error:
            return False
        return any(map(self._is_reading, family))

    def _is_reading(self, pid: int) -> bool:
        try:
            match waits.current_call(pid, pid):
                case (Syscall.READ, (descriptor, *_)):
                    pass
                case (Syscall.SELECT | Syscall.PSELECT, (1, *_)):  # As readline does.
                    descriptor = 0
                case _:
                    return False
            return os.readlink(proc.path(pid, f"fd/{descriptor}")) in (self._name, "/dev/tty")
        except OSError:
            return False


def _is_our_terminal(descriptor: int) -> bool:
    return os.isatty(descriptor) and os.path.sameopenfile(descriptor, 1)
