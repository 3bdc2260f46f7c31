import contextlib
import os
import weakref
from dataclasses import dataclass

from liveprof.errors import LiveprofError
from liveprof.linux import proc


class HiddenProcessError(LiveprofError):
    pass


def _is_hidden(pid: int) -> bool:
    """Signal 0 only asks whether a signal could be sent."""
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


@dataclass(frozen=True)
class ProcessHandle:
    """One particular process. It is never confused with a later one that reuses its pid."""

    pid: int
    start_ticks: int

    @classmethod
    def find(cls, pid: int) -> "ProcessHandle":
        """If `pid` is a thread's id, this finds that thread's process."""
        try:
            pid = int(proc.status(pid).get("Tgid", pid))
            stat = proc.stat(pid)
        except (*proc.GONE, PermissionError):
            if _is_hidden(pid):
                raise HiddenProcessError(
                    f"Process {pid} is hidden from you, because /proc is mounted with hidepid. "
                    "Run liveprof as its owner."
                ) from None
            raise LiveprofError(
                f"There is no process {pid}. Find the pid with `pgrep -af python`. "
                "A process in a container has one pid inside it and another on the host."
            ) from None
        if stat.has_exited:
            raise LiveprofError(f"Process {pid} has already exited, so there is nothing to watch.")
        return cls(pid, stat.start_ticks)

    def stat(self) -> proc.Stat | None:
        """Returns None once the process has exited."""
        try:
            stat = proc.stat(self.pid)
        except proc.GONE:
            return None
        return stat if stat.start_ticks == self.start_ticks and not stat.has_exited else None

    def is_alive(self) -> bool:
        return self.stat() is not None


class Program:
    """What a process runs now, up to its next exec.

    An open `maps` stays tied to the memory that it was opened on, and reads as empty once that has
    gone. So an exec is noticed even where the new program has the same addresses.
    """

    def __init__(self, process: ProcessHandle) -> None:
        self.process = process
        self._maps: int | None = None
        with contextlib.suppress(OSError):
            maps = os.open(proc.path(process.pid, "maps"), os.O_RDONLY)
            self._close = weakref.finalize(self, os.close, maps)
            self._maps = maps if os.pread(maps, 1, 0) else None
        self.first_stat = process.stat()

    def close(self) -> None:
        if self._maps is not None:
            self._maps = None
            self._close()

    def is_running(self) -> bool:
        if self._has_lost_its_memory():
            return False
        stat = self.process.stat()
        # A child of `vfork` leaves the old memory alive in its parent, so compare the addresses
        # too.
        return stat is not None and not stat.has_other_layout_than(self.first_stat or stat)

    def is_replaced(self) -> bool:
        """Whether the process has called exec, and the new command line can be read."""
        with contextlib.suppress(*proc.GONE):
            if not self.is_running() and (stat := self.process.stat()):
                return all(stat.layout) or bool(proc.command_line(self.process.pid))
        return False

    def _has_lost_its_memory(self) -> bool:
        try:
            return (maps := self._maps) is not None and not os.pread(maps, 1, 0)
        except OSError:
            return False
