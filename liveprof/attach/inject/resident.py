"""The copy of the shim that an earlier attach has left in a process. It has no thread."""

import contextlib
import struct
from typing import NamedTuple

from liveprof.linux import elf
from liveprof.linux.maps import MemoryMap
from liveprof.linux.memory import Memory

_EXECUTABLE = 1
_STATUS = struct.Struct("<QQ")  # `liveprof_status` in `shim/src/entry.h`.
_MAX_PROBLEM = 80


class Status(NamedTuple):
    attempts: int
    problem: str | None


class ResidentShim:
    def __init__(self, memory: Memory, start: int, ours: elf.Image) -> None:
        self._memory = memory
        resume, status = (ours.symbol(name) for name in ("liveprof_resume", "liveprof_status"))
        assert resume
        assert status
        self.resume = start + resume.address
        self._status = start + status.address

    def status(self) -> Status:
        """`attempts` is 0 while the dynamic loader is still loading the library."""
        attempts, problem = _STATUS.unpack(self._memory.read(self._status, _STATUS.size))
        text = problem and self._memory.read(problem, _MAX_PROBLEM).partition(b"\0")[0]
        return Status(attempts, text.decode(errors="replace") if text else None)


def find(memory: Memory, memory_map: MemoryMap, ours: elf.Image) -> ResidentShim | None:
    """Finds a copy with our build id and our very code. A forked child has its parent's."""
    (code,) = ours.ranges(elf.PT_LOAD, _EXECUTABLE)
    build_id = ours.symbol("liveprof_build_id")
    assert build_id
    parts = ((0, len(elf.MAGIC)), build_id, (code.start, len(code)))
    for mapping in memory_map:
        if mapping.offset == 0 and "liveprof" in mapping.file_name:
            with contextlib.suppress(OSError):
                if all(
                    memory.read(mapping.start + at, size) == ours.read(at, size)
                    for at, size in parts
                ):
                    return ResidentShim(memory, mapping.start, ours)
    return None
