"""Whether one thread runs, and if not, what it waits for. Its files in `/proc` are kept open."""

import os
from collections.abc import Container

from liveprof.attach.arch import Syscall
from liveprof.linux import proc
from liveprof.protocol.events import stacks as states

RUNNING = "running"  # On a core, or ready for one.

_BY_LETTER = {b"R": RUNNING, b"D": states.DISK_WAIT, b"T": states.STOPPED, b"t": states.STOPPED}
_FUTEX = b"%d " % Syscall.FUTEX


class KernelView:
    """Its methods raise ProcessLookupError or FileNotFoundError once the thread has ended."""

    def __init__(self, pid: int, tid: int) -> None:
        self._pid, self._tid = pid, tid
        self._files: dict[str, int | None] = {}
        self._times = b""
        self.has_no_timeout = False  # Of the last wait for a lock.

    @property
    def sees_system_calls(self) -> bool:
        """Yama allows that only to those who may use ptrace."""
        return self._files.get("syscall", 0) is not None

    def close(self) -> None:
        for file in self._files.values():
            if file is not None:
                os.close(file)
        self._files.clear()

    def has_run(self) -> bool:
        """Since the last time that this was asked."""
        before, self._times = self._times, self._read("schedstat")
        return not before or self._times != before

    def is_runnable(self) -> bool:
        if call := self._read("syscall"):
            return call.startswith(b"running")
        return self.state(()) == RUNNING

    def state(self, gil_addresses: Container[int]) -> str:
        call = self._read("syscall")
        if call.startswith(b"running"):
            return RUNNING
        letter = self._read("stat").rpartition(b") ")[2][:1]
        if call.startswith(_FUTEX) and letter not in b"Tt":
            address, _, _, timeout = (int(each, 16) for each in call.split()[1:5])
            self.has_no_timeout = not timeout
            return states.GIL_WAIT if address in gil_addresses else states.LOCK_WAIT
        if not call and letter == b"S" and b"futex" in self._read("wchan"):
            return states.LOCK_WAIT
        return _BY_LETTER.get(letter, states.ASLEEP)

    def _read(self, name: str) -> bytes:
        """A file that this kernel lacks, or denies us, reads as empty."""
        try:
            if name not in self._files:
                self._files[name] = os.open(proc.path(self._pid, name, self._tid), os.O_RDONLY)
            file = self._files[name]
            return b"" if file is None else os.pread(file, 512, 0)
        except (PermissionError, FileNotFoundError):
            os.stat(proc.path(self._pid, "stat", self._tid))  # This raises if the thread has gone.
            if (file := self._files.get(name)) is not None:
                os.close(file)
            self._files[name] = None
            return b""
