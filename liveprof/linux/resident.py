"""How much of a process is in memory, by the kernel's count."""

from typing import NamedTuple

from liveprof.linux import proc


class Resident(NamedTuple):
    anonymous: int
    files: int
    shared: int  # In /dev/shm and the like.

    @property
    def total(self) -> int:
        return sum(self)


class Sharing(NamedTuple):
    proportional: Resident  # Each page is divided among the processes that map it: the PSS.
    private: int  # The anonymous bytes that no other process maps.


def resident(pid: int) -> Resident:
    """This is cheap. It raises OSError once the process has let go of its memory."""
    status = proc.status(pid)
    return Resident(*(_bytes(status[name]) for name in ("RssAnon", "RssFile", "RssShmem")))


def swapped_and_reserved(pid: int) -> tuple[int, int]:
    status = proc.status(pid)
    return _bytes(status.get("VmSwap", "0")), _bytes(status["VmData"])


def sharing(pid: int) -> Sharing | None:
    """The kernel looks at every page for this. Before Linux 5.3, it does not tell enough."""
    try:
        pairs = (line.partition(":") for line in proc.read(pid, "smaps_rollup").splitlines()[1:])
        fields = {name: _bytes(value) for name, _, value in pairs}
        proportional = Resident(fields["Pss_Anon"], fields["Pss_File"], fields["Pss_Shmem"])
    except (OSError, KeyError):
        return None
    private = max(fields["Private_Dirty"] - proportional.shared, 0)
    return Sharing(proportional, min(private, proportional.anonymous))


def _bytes(kibibytes: str) -> int:
    return int(kibibytes.split()[0]) << 10
