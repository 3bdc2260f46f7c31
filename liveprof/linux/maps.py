"""What is mapped where in a process."""

import bisect
import os
from collections.abc import Iterator
from typing import NamedTuple

from liveprof.linux import abi, proc


class Mapping(NamedTuple):
    start: int
    end: int
    permissions: str
    offset: int
    path: str

    @property
    def file_name(self) -> str:
        return os.path.basename(self.path)

    @property
    def is_executable(self) -> bool:
        return "x" in self.permissions


class MemoryMap:
    def __init__(self, text: str) -> None:
        self._mappings = [_parse_line(line) for line in text.split("\n") if line]
        self._starts = [mapping.start for mapping in self._mappings]

    @classmethod
    def of(cls, pid: int) -> "MemoryMap":
        return cls(proc.read(pid, "maps"))

    def __iter__(self) -> Iterator[Mapping]:
        return iter(self._mappings)

    def at(self, address: int) -> Mapping | None:
        index = bisect.bisect_right(self._starts, address) - 1
        return self._mappings[index] if index >= 0 and address < self._mappings[index].end else None

    def libraries(self) -> dict[str, Mapping]:
        """The first mapping of each file whose code is loaded, by its path."""
        latest_header: dict[str, Mapping] = {}
        loaded: dict[str, Mapping] = {}
        for mapping in self:
            # A program may also map a library as plain data, so go by where the code is. In a small
            # one that lld has linked, the code starts in the same page of the file as the header.
            header = latest_header.get(mapping.path)
            is_next_part = header and mapping.start - header.start <= abi.LARGEST_PAGE
            is_header = mapping.offset == 0 and not (is_next_part and mapping.is_executable)
            if is_header and mapping.path.startswith("/"):
                latest_header[mapping.path] = mapping
            if mapping.is_executable and mapping.path in latest_header:
                loaded.setdefault(mapping.path, latest_header[mapping.path])
        return loaded


def _parse_line(line: str) -> Mapping:
    bounds, permissions, offset, _device, _inode, *rest = line.split(maxsplit=5)
    start, end = bounds.split("-")
    path = rest[0].removesuffix(" (deleted)") if rest else ""
    return Mapping(int(start, 16), int(end, 16), permissions, int(offset, 16), path)
