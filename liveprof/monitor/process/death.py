"""Finds out how a process has ended."""

import signal
from collections import deque
from pathlib import Path

from liveprof.linux import limits
from liveprof.linux.exit_status import ExitStatusReader
from liveprof.linux.process import ProcessHandle
from liveprof.protocol.events.core import Ended


class DeathWatch:
    def __init__(self, process: ProcessHandle) -> None:
        self._pid = process.pid
        self._status = ExitStatusReader(process)
        self._memory: limits.MemoryLimits | None = None
        self._files: list[Path] = []
        # A victim can outlive the count of its kill for a moment, so the poll before counts too.
        self._kills: deque[list[int | None]] = deque(maxlen=2)

    def note_alive(self) -> None:
        if not self._memory:
            self._memory = limits.MemoryLimits(self._pid)
            self._files = self._memory.oom_kill_files()
        self._kills.append(list(map(limits.oom_kills, self._files)))

    def ending(self, told_status: int | None, *, is_memory_of_cgroup: bool) -> Ended:
        """`told_status` is from its shim or its parent, for when the kernel does not say."""
        status = self._status.read()
        status = told_status if status is None else status
        if status is not None and status >= 0:
            return Ended("exit", exit_status=status)
        is_victim = status in (None, -signal.SIGKILL) and self._has_oom_killer_struck()
        limit = self._memory.max if self._memory and is_victim and is_memory_of_cgroup else None
        return Ended("exit", None, status and -status, is_victim, limit)

    def _has_oom_killer_struck(self) -> bool:
        """A container's cgroup goes with it. Then only the host's count is left."""
        for file, before in zip(self._files, self._kills[0] if self._kills else (), strict=False):
            if before is not None and (after := limits.oom_kills(file)) is not None:
                return after > before
        return False
