"""How many threads this process can really run at once."""

import os
import time
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import psutil

from liveprof.linux.limits import CpuLimits
from liveprof.text import formatting

_CPUS = Path("/sys/devices/system/cpu")


class Cores(NamedTuple):
    logical: int  # The CPUs that the affinity mask allows.
    physical: int
    quota: float | None

    @property
    def usable(self) -> int:
        """A quota is rounded down, because 1 thread too many gets the whole team throttled."""
        return max(1, min(self.physical, int(self.quota or self.physical)))

    def __str__(self) -> str:
        text = formatting.counted(self.physical, "physical core")
        if self.logical > self.physical:
            text += f" ({self.logical} logical)"
        if self.quota and self.quota < self.physical:
            text += f", with a quota of {round(self.quota, 2):g}"
        return text


def available() -> Cores:
    allowed = os.sched_getaffinity(0)
    return Cores(len(allowed), count_physical(allowed), CpuLimits(os.getpid()).cores)


class OtherLoad:
    """How many of our CPUs other programs have kept busy, on average, since this was made."""

    def __init__(self) -> None:
        self._cpus = os.sched_getaffinity(0)
        self._start, self._at_start = time.monotonic(), self._others_seconds()

    def cpus(self) -> float:
        return (self._others_seconds() - self._at_start) / (time.monotonic() - self._start)

    def _others_seconds(self) -> float:
        """The CPUs' busy time, less that of liveprof and of the trials that have ended."""
        ours = os.times()
        each_cpu = enumerate(psutil.cpu_times(percpu=True))
        busy = (times.user + times.nice + times.system for n, times in each_cpu if n in self._cpus)
        return sum(busy) - ours.user - ours.system - ours.children_user - ours.children_system


def count_physical(cpus: Collection[int], folder: Path = _CPUS) -> int:
    """Siblings all show the same list. A CPU with no topology counts as a core of its own."""

    def core_of(cpu: int) -> str:
        try:
            return (folder / f"cpu{cpu}/topology/thread_siblings_list").read_text()
        except OSError:
            return f"cpu{cpu}"

    return len(set(map(core_of, cpus)))
