"""The processes on this machine that are worth attaching to."""

import contextlib
import mmap
import os
import pwd
import time
from typing import NamedTuple

from liveprof.cpython import interpreter
from liveprof.linux import proc
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.options import Options
from liveprof.monitor.process.target_state import TargetState
from liveprof.pollers.host import HostPoller
from liveprof.pollers.process import describe
from liveprof.protocol.gpu import GpuState, GpuUser

LEAST_RESIDENT = 24 << 20  # No engine loads in less, and this spares reading most maps.


class Candidate(NamedTuple):
    pid: int
    parent: int
    user: str
    engines: str | None  # None where we may not look.
    cpu: float | None
    resident: int
    gpus: str
    gpu_memory: int | None
    command: str


class CandidateSearch:
    def __init__(self) -> None:
        self._host = HostPoller()
        self._knowledge: dict[ProcessHandle, TargetState] = {}
        self._ticks: dict[ProcessHandle, int] = {}
        self._looked_at = 0.0

    def look(self) -> list[Candidate]:
        """Oldest first, so that a launcher stands above its workers."""
        stats = {}
        for pid in {int(name) for name in os.listdir("/proc") if name.isdecimal()} - {os.getpid()}:
            with contextlib.suppress(OSError):
                if (stat := proc.stat(pid)).resident_pages * mmap.PAGESIZE >= LEAST_RESIDENT:
                    stats[ProcessHandle(pid, stat.start_ticks)] = stat
        self._knowledge = {p: self._knowledge.get(p) or TargetState(p, Options()) for p in stats}
        reading = self._host.gpu_reading_for(0, is_last=True)
        labels = {each.uuid: each.label for each in reading if isinstance(each, GpuState)}
        users = [each for each in reading if isinstance(each, GpuUser) and each.is_local]
        found = []
        for process, stat in sorted(
            stats.items(), key=lambda pair: (pair[0].start_ticks, pair[0].pid)
        ):
            with contextlib.suppress(OSError):
                found += self._candidate(
                    process, stat, [u for u in users if u.pid == process.pid], labels
                )
        self._ticks = {process: stat.cpu_ticks for process, stat in stats.items()}
        self._looked_at = time.monotonic()
        return found

    def _candidate(
        self, process: ProcessHandle, stat: proc.Stat, uses: list[GpuUser], labels: dict[str, str]
    ) -> list[Candidate]:
        knowledge = self._knowledge[process]
        try:
            knowledge.look_at_libraries()
            engines: str | None = ", ".join(probe.title for probe in knowledge.probes)
        except PermissionError:
            engines = None
        if not (
            engines
            or uses
            or (engines is None and interpreter.find_library([stat.name]) is not None)
        ):
            return []
        span = (time.monotonic() - self._looked_at) * os.sysconf("SC_CLK_TCK")
        memory = [each.memory for each in uses if each.memory is not None]
        return [
            Candidate(
                pid=process.pid,
                parent=stat.parent,
                user=_user_of(process.pid),
                engines=engines,
                cpu=(stat.cpu_ticks - self._ticks[process]) / span
                if process in self._ticks
                else None,
                resident=stat.resident_pages * mmap.PAGESIZE,
                gpus=",".join(labels.get(each.uuid, "?") for each in uses),
                gpu_memory=sum(memory) if memory else None,
                command=describe(process, 0).command,
            )
        ]

    def close(self) -> None:
        self._host.close()


def _user_of(pid: int) -> str:
    uid = os.stat(f"/proc/{pid}").st_uid
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
