from dataclasses import dataclass

from liveprof.errors import LiveprofError
from liveprof.linux import proc


@dataclass(frozen=True)
class ProcessHandle:
    """One particular process. A later one that is given the same pid is not it."""

    pid: int
    start_ticks: int

    @classmethod
    def find(cls, pid: int) -> "ProcessHandle":
        """The id of a thread gives its process."""
        try:
            pid = int(proc.status(pid)["Tgid"])
            stat = proc.stat(pid)
        except (*proc.GONE, PermissionError):
            raise LiveprofError(
                f"There is no process {pid}. Find the pid with `pgrep -af python`. "
                "A process in a container has one pid inside it and another on the host."
            ) from None
        if stat.has_exited:
            raise LiveprofError(f"Process {pid} has already exited, so there is nothing to watch.")
        return cls(pid, stat.start_ticks)

    def stat(self) -> proc.Stat | None:
        """None once it has exited."""
        try:
            stat = proc.stat(self.pid)
        except proc.GONE:
            return None
        return stat if stat.start_ticks == self.start_ticks and not stat.has_exited else None

    def is_alive(self) -> bool:
        return self.stat() is not None
