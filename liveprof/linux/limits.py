"""The limits that control groups set on a process, and the kernel's counts of what they do."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from liveprof.linux import cgroup

_MAX_FILES = ("memory.max", "memory.limit_in_bytes")
_NO_LIMIT = 1 << 62  # cgroup v1 says that with a number near 2**63.


class Quota(NamedTuple):
    cores: float
    folder: Path
    is_of_parent: bool

    def throttling(self) -> tuple[int, int]:
        """Counts the scheduler periods in which the group ran, and in which it was throttled."""
        counts = cgroup.counts(self.folder / "cpu.stat")
        return counts.get("nr_periods", 0), counts.get("nr_throttled", 0)


class CpuLimits:
    def __init__(self, pid: int) -> None:
        folders, self.are_all_known = cgroup.lineage_of(pid, "cpu")
        found = (Quota(_quota_in(each), each, each != folders[0]) for each in folders)
        self.quotas = sorted(each for each in found if each.cores)  # The tightest comes first.

    @property
    def cores(self) -> float | None:
        return self.quotas[0].cores if self.quotas else None


def cpuset_of(pid: int) -> str | None:
    """As in "0-3,8". The kernel has applied those of the groups above."""
    folders = cgroup.lineage_of(pid, "cpuset").folders
    lists = (
        cgroup.text(each, "cpuset.cpus.effective", "cpuset.effective_cpus") for each in folders
    )
    return next(filter(None, lists), None)


class MemoryLimits:
    """The limits are the lowest of those that apply, as they were when this object was made."""

    def __init__(self, pid: int) -> None:
        self._folders, self.are_all_known = cgroup.lineage_of(pid, "memory")
        self._maxima = dict(self._limits_in(*_MAX_FILES))
        highs = dict(self._limits_in("memory.high"))
        self._limited = [each for each in self._folders if each in self._maxima | highs]
        for own in self._folders[:1]:
            # cgroup v1 tells the limit of hidden groups too.
            if inherited := cgroup.counts(own / "memory.stat").get("hierarchical_memory_limit"):
                self.are_all_known = True
                if inherited < min(self._maxima.values(), default=_NO_LIMIT):
                    self._maxima[own] = inherited
        self.max = min(self._maxima.values(), default=None)
        self.high = min(highs.values(), default=None)

    def _limits_in(self, *names: str) -> Iterator[tuple[Path, int]]:
        for folder in self._folders:
            if (limit := _number(folder, *names)) is not None and limit < _NO_LIMIT:
                yield folder, limit

    def left(self) -> int | None:
        """How many more bytes the process may take before the OOM killer strikes."""
        used = ((limit, _used_in(folder)) for folder, limit in self._maxima.items())
        return min((max(limit - n, 0) for limit, n in used if n is not None), default=None)

    def stalled(self) -> int | None:
        """The nanoseconds for which any thread of its group has waited for memory."""
        pressure = self._folders and cgroup.text(self._folders[0], "memory.pressure")
        found = re.match(r"some .*total=(\d+)", pressure or "")
        return 1000 * int(found[1]) if found else None

    def hits(self) -> tuple[int, int]:
        """How often the `memory.high` and the `memory.max` that apply to it were reached."""
        events = [cgroup.counts(each / "memory.events.local") for each in self._limited]
        return sum(each.get("high", 0) for each in events), sum(
            each.get("max", 0) for each in events
        )

    def oom_kill_files(self) -> list[Path]:
        """Those that count the OOM killer's victims: in the group, and on the host."""
        names = ("memory.events", "memory.oom_control")
        own = filter(os.path.exists, (each / name for each in self._folders for name in names))
        return [*list(own)[:1], Path("/proc/vmstat")]


def oom_kills(file: Path) -> int | None:
    return cgroup.counts(file).get("oom_kill")


def _number(folder: Path, *names: str) -> int | None:
    text = cgroup.text(folder, *names)
    return int(text) if text and text.isdecimal() else None


def _used_in(folder: Path) -> int | None:
    """Cached files count as used, but the kernel drops them before it kills anything."""
    used = _number(folder, "memory.current", "memory.usage_in_bytes")
    counts = cgroup.counts(folder / "memory.stat")
    names = ("active_file", "inactive_file")
    return used and used - sum(counts.get(f"total_{each}", counts.get(each, 0)) for each in names)


def _quota_in(folder: Path) -> float:
    """0 if there is none."""
    v1 = (cgroup.text(folder, f"cpu.cfs_{name}_us") or "" for name in ("quota", "period"))
    quota, _, period = (cgroup.text(folder, "cpu.max") or " ".join(v1)).partition(" ")
    return int(quota) / int(period) if quota.isdecimal() and period.isdecimal() else 0
