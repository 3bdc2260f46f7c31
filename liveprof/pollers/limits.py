"""Follows the limits of one process's control groups, and how much they hold it back."""

import os
import re
from collections.abc import Collection

from liveprof.linux import cgroup, limits, proc
from liveprof.linux.limits import CpuLimits, MemoryLimits, Quota
from liveprof.protocol import merging
from liveprof.protocol.events.core import ProcessTimes
from liveprof.protocol.events.limits import DOCKER, KUBERNETES, SLURM, SYSTEMD, Limits

LAUNCHERS_BY_VARIABLE = {"SLURM_JOB_ID": SLURM, "KUBERNETES_SERVICE_HOST": KUBERNETES}
# The others may all run under systemd, so it comes last.
_LAUNCHERS_BY_GROUP = {
    SLURM: re.compile(r"/(slurm|job_\d)"),
    KUBERNETES: re.compile(r"kubepods"),
    DOCKER: re.compile(r"/(docker|libpod)[-/]"),
    SYSTEMD: re.compile(r"\.(service|scope|slice)\b"),
}


class LimitsPoller:
    """It knows nothing until the first `refresh`."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._cpu: CpuLimits | None = None
        self._memory: MemoryLimits | None = None
        self._throttling: dict[Quota, tuple[int, int]] = {}
        self._pressure = ProcessTimes(0, 0)
        self.limits: Limits | None = None

    @property
    def quota(self) -> float | None:
        return self._cpu.cores if self._cpu else None

    def memory_left(self) -> int | None:
        return self._memory.left() if self._memory else None

    def refresh(self, variables: Collection[str]) -> None:
        """Call this just after `changes`, since the counts start again from here."""
        cpu = self._cpu = CpuLimits(self._pid)
        memory = self._memory = MemoryLimits(self._pid)
        self._throttling = {each: each.throttling() for each in cpu.quotas}
        self._pressure = self._read_pressure()
        self.limits = (self.limits or Limits(False, False))._replace(
            is_quota_known=cpu.are_all_known,
            is_memory_known=memory.are_all_known,
            memory_max=memory.max,
            memory_high=memory.high,
            cpuset=limits.cpuset_of(self._pid),
            launcher=_launcher_of(self._pid, variables),
        )

    def changes(self) -> ProcessTimes:
        """The fields about limits, since the last call."""
        before, self._pressure = self._pressure, self._read_pressure()
        periods, throttled = self._worst_throttling()
        return merging.difference(before, self._pressure)._replace(
            periods=periods, throttled_periods=throttled
        )

    def _read_pressure(self) -> ProcessTimes:
        if not self._memory:
            return ProcessTimes(0, 0)
        return ProcessTimes(0, 0, 0, 0, self._memory.stalled(), *self._memory.hits())

    def _worst_throttling(self) -> tuple[int, int]:
        """A parent's quota is shared with other groups, so it can bind though it is higher."""
        before = self._throttling
        self._throttling = {each: each.throttling() for each in before}
        changes = {
            quota: (max(periods - before[quota][0], 0), max(throttled - before[quota][1], 0))
            for quota, (periods, throttled) in self._throttling.items()
        }
        if not (worst := max(changes, key=lambda each: changes[each][1], default=None)):
            return 0, 0
        if changes[worst][1] and self.limits:
            parent = worst.folder.name if worst.is_of_parent else None
            self.limits = self.limits._replace(
                throttling_quota=worst.cores, throttling_parent=parent
            )
        return changes[worst]


def _launcher_of(pid: int, variables: Collection[str]) -> str | None:
    groups = " ".join(group for _, group in cgroup.memberships(pid))
    signs = (
        *(name for variable, name in LAUNCHERS_BY_VARIABLE.items() if variable in variables),
        *(name for name, pattern in _LAUNCHERS_BY_GROUP.items() if pattern.search(groups)),
    )
    if not signs and os.path.exists(proc.path(pid, "root/.dockerenv")):
        return DOCKER  # From inside a container, its group has no name.
    return next(iter(signs), None)
