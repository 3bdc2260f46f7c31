"""The wait status of a process that is not our child, where the kernel lets us know it."""

import contextlib
import fcntl
import os
import struct
import weakref

from liveprof.linux import proc, syscalls
from liveprof.linux.process import ProcessHandle

# From Linux 6.15, a pidfd keeps the status even after the parent has collected it.
_PIDFD_GET_INFO, _INFO_EXIT = 0xC040FF0B, 1 << 3
_INFO = struct.Struct("Q52xi")  # What is asked for and then what is known, and the status.
_STAT_EXIT_CODE = 52 - 3  # Counted from the state, which follows the name.


class ExitStatusReader:
    """Make it while the process lives."""

    def __init__(self, process: ProcessHandle) -> None:
        self._process = process
        self._pidfd: int | None = None
        with contextlib.suppress(OSError):
            self._pidfd = syscalls.pidfd_open(process.pid)
            weakref.finalize(self, os.close, self._pidfd)
        stat = process.stat()
        if stat is None:  # The pid may have been another's by then.
            self._pidfd = None
        # To a user who may not see its addresses, every status reads as 0.
        self._may_read_zombie = bool(stat and all(stat.layout))

    def read(self) -> int | None:
        """Call this after its end. As in `subprocess`, a signal gives a negative result."""
        status = self._of_zombie()
        status = self._of_pidfd() if status is None else status
        return None if status is None else os.waitstatus_to_exitcode(status)

    def _of_zombie(self) -> int | None:
        with contextlib.suppress(OSError, IndexError):
            text = proc.read(self._process.pid, "stat")
            stat = proc.parse_stat(text)
            is_it = stat.start_ticks == self._process.start_ticks and stat.has_exited
            if is_it and self._may_read_zombie:
                return int(text.rpartition(")")[2].split()[_STAT_EXIT_CODE])
        return None

    def _of_pidfd(self) -> int | None:
        with contextlib.suppress(OSError):
            if self._pidfd is not None:
                answer = fcntl.ioctl(self._pidfd, _PIDFD_GET_INFO, _INFO.pack(_INFO_EXIT, 0))
                known, status = _INFO.unpack(answer)
                return int(status) if known & _INFO_EXIT else None
        return None
