"""A process's environment as it is now. `/proc/PID/environ` has only the one it started with."""

import mmap
import os
import re
import struct
from collections.abc import Collection, Iterator

from liveprof.linux import elf, proc
from liveprof.linux.maps import MemoryMap
from liveprof.linux.memory import Memory

MAX_VARIABLES = 16384
MAX_ENTRY = 256  # The bytes read of each NAME=VALUE.
_POINTER = struct.Struct("<Q")
_LIBC = re.compile(r"libc[.-]|ld-musl-")


class EnvironmentReader:
    """Follows libc's `environ`, which `setenv` and so Python's `os.environ` keep up to date."""

    def __init__(self, pid: int, names: Collection[str]) -> None:
        self._pid = pid
        self._names = names
        self._address: int | None = None
        self.is_current = False
        try:
            initial = proc.environment(pid)
        except OSError:
            initial = {}
        self.variables = {name: initial[name] for name in names if name in initial}

    def refresh(self, granted: Memory | None = None) -> None:
        """`granted` is memory that the shim has opened. If reading fails, the old values stay."""
        try:
            found = dict(self._entries(granted or Memory(self._pid)))
        except (OSError, elf.ElfError):
            return
        self.variables = {name: found[name] for name in self._names if name in found}
        self.is_current = True

    def _entries(self, memory: Memory) -> Iterator[tuple[str, str]]:
        self._address = self._address or self._find_environ(memory)
        (table,) = _POINTER.unpack(memory.read(self._address, _POINTER.size))
        for place in range(table, table + MAX_VARIABLES * _POINTER.size, _POINTER.size):
            (entry,) = _POINTER.unpack(memory.read(place, _POINTER.size))
            if not entry:
                return
            name, _, value = os.fsdecode(_string_at(memory, entry)).partition("=")
            yield name, value

    def _find_environ(self, memory: Memory) -> int:
        """A program that uses the variable has its own copy, which then serves libc too."""
        memory_map, program = MemoryMap.of(self._pid), os.readlink(proc.path(self._pid, "exe"))
        files = [each for each in memory_map if each.offset == 0]
        owners = [
            *(each for each in files if each.path == program.removesuffix(" (deleted)")),
            *(each for each in files if _LIBC.match(each.file_name)),
        ]
        for image in (elf.Image(memory.read, each.start) for each in owners):
            if symbol := image.symbol("environ") or image.symbol("__environ"):
                return symbol.address
        raise elf.ElfError("no library of it exports environ")


def _string_at(memory: Memory, address: int) -> bytes:
    text = memory.read(address, min(MAX_ENTRY, mmap.PAGESIZE - address % mmap.PAGESIZE))
    if b"\0" not in text:  # The string goes on, so the next page must be mapped.
        text = memory.read(address, MAX_ENTRY)
    return text.partition(b"\0")[0]
