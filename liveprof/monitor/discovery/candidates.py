"""The processes on this machine that are worth attaching to."""

import contextlib
import mmap
import os
import pwd
import time
from typing import NamedTuple

from liveprof.linux import proc
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.discovery.workers import is_named_python
from liveprof.monitor.process.target_state import TargetState
from liveprof.pollers.host import HostPoller
from liveprof.pollers.process import describe
from liveprof.protocol.events.gpu import GpuState, GpuUser
from liveprof.text import formatting

LEAST_RESIDENT = 24 << 20  # No engine fits in less, so the maps of smaller processes are not read.


class Candidate(NamedTuple):
    pid: int
    parent: int
    user: str
    engines: str | None  # None if liveprof may not read the process's maps.
    cpu: float | None
    resident: int
    gpus: str
    gpu_memory: int | None
    command: str
    notebook: str | None = None  # What to call a Jupyter kernel.


class CandidateSearch:
    def __init__(self) -> None:
        self._host = HostPoller()
        self._states: dict[ProcessHandle, TargetState] = {}
        self._ticks: dict[ProcessHandle, int] = {}
        self._looked_at = 0.0

    def look(self) -> list[Candidate]:
        """Lists the oldest first, so that a launcher stands above its workers."""
        stats = {}
        for pid in {int(name) for name in os.listdir("/proc") if name.isdecimal()} - {os.getpid()}:
            with contextlib.suppress(OSError):
                if (stat := proc.stat(pid)).resident_pages * mmap.PAGESIZE >= LEAST_RESIDENT:
                    stats[ProcessHandle(pid, stat.start_ticks)] = stat
        self._states = {p: self._states.get(p) or TargetState(p) for p in stats}
        gpu_events = self._host.gpu_events_for(0, is_last=True)
        labels = {each.uuid: each.label for each in gpu_events if isinstance(each, GpuState)}
        users = [each for each in gpu_events if isinstance(each, GpuUser) and each.is_local]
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
        state = self._states[process]
        try:
            state.refresh_libraries()
            engines: str | None = ", ".join(adapter.title() for adapter in state.adapters)
        except PermissionError:
            engines = None
        definition = describe(process, 0)
        if not (
            engines or uses or definition.notebook or (engines is None and is_named_python(stat))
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
                command=definition.command,
                notebook=definition.notebook
                and formatting.kernel_of_notebook(
                    definition.notebook, time.time_ns() - definition.started
                ),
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
