import contextlib
import os
from pathlib import Path

import pytest

from liveprof.linux import cgroup


class CpuGroup:
    """A real cgroup with a CPU quota. Make it before its processes, so that it outlasts them."""

    def __init__(self, cleanup, cores):
        for parent, limit in (
            ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us"),
            ("/sys/fs/cgroup", "cpu.max"),
        ):
            self._limit = Path(parent, f"liveprof-test-{os.getpid()}", limit)
            try:
                self._limit.parent.mkdir()
            except OSError:
                continue
            cleanup.callback(self._limit.parent.rmdir)
            if self._limit.exists():
                self.allow(cores)
                return
        pytest.skip("may not make a cgroup with a CPU quota")

    def allow(self, cores):
        self._limit.write_text(str(round(100_000 * cores)))

    def add(self, target):
        self._limit.with_name("cgroup.procs").write_text(str(target.pid))


class MemoryGroup:
    """A real cgroup with a limit on memory, below our own. Make it before its processes."""

    def __init__(self, cleanup, limit):
        for parent in cgroup.lineage_of(os.getpid(), "memory").folders[:1]:
            self._folder = parent / f"liveprof-test-{os.getpid()}"
            with contextlib.suppress(OSError):
                self._folder.mkdir()
                cleanup.callback(self._folder.rmdir)
                for name in ("max", "limit_in_bytes"):
                    if (file := self._folder / f"memory.{name}").exists():
                        file.write_text(str(limit))
                        return
        pytest.skip("may not make a cgroup with a limit on memory")

    def add(self, target):
        (self._folder / "cgroup.procs").write_text(str(target.pid))
