"""What each mapping of the target is for, and where glibc's malloc keeps its free memory."""

import contextlib
import re
from collections.abc import Iterator

from liveprof.cpython.heap import WORD, Heap, UnreadableError
from liveprof.linux.maps import Mapping, MemoryMap
from liveprof.walker.library import Region, Use

MAX_ARENAS = 4096

_SHARED_MEMORY = re.compile(r"/dev/shm/|/dev/zero$|/memfd:|/SYSV")
_GLIBC = re.compile(r"libc(\.so\.6|-2\.\d+\.so)")
_OTHER_MALLOC = re.compile(r"lib(jemalloc|tcmalloc|mimalloc|tbbmalloc_proxy)")
_HEAP_ALIGNMENT = 64 << 20  # Of the heaps of all arenas but the first.
_LAST_BIN = 126 * 2 * WORD
_NEXT_ARENA = _LAST_BIN + 4 * WORD  # Past the last bin and the bitmap of the bins.
_MOST_BEFORE_BINS = 16 * WORD


def regions_in(mappings: MemoryMap) -> list[Region]:
    """A reservation that cannot be accessed has nothing resident, and may span terabytes."""
    accessible = (each for each in mappings if not each.permissions.startswith("---"))
    return [Region(each.start, each.end, _use_of(each)) for each in accessible]


def _use_of(mapping: Mapping) -> Use:
    if mapping.permissions.endswith("s"):
        return Use.SHARED if _SHARED_MEMORY.match(mapping.path) else Use.OTHER
    if mapping.path.startswith("/dev/"):
        return Use.OTHER
    if mapping.permissions == "r--p" and mapping.path.startswith("/"):
        return Use.CONSTANTS
    if not mapping.permissions.startswith("rw"):
        return Use.OTHER
    is_heap = not mapping.path and mapping.start % _HEAP_ALIGNMENT == 0
    return Use.MALLOC if is_heap or mapping.path == "[heap]" else Use.DATA


def malloc_bins(heap: Heap, mappings: MemoryMap) -> list[int]:
    """The address of each arena's bins. Empty unless the process uses glibc's allocator."""
    if any(_OTHER_MALLOC.match(each.file_name) for each in mappings if each.is_executable):
        return []
    for data in mappings:
        if data.permissions == "rw-p" and _GLIBC.fullmatch(data.file_name):
            with contextlib.suppress(UnreadableError):
                # glibc exports no arena. But it never uses the last bin, so that is the last
                # list in its data which points to itself.
                for last in range(data.end - 2 * WORD, data.start + _LAST_BIN, -WORD):
                    if _is_empty_bin(heap, last):
                        return list(_ring_of_arenas(heap, last - _LAST_BIN))
    return []


def _is_empty_bin(heap: Heap, address: int) -> bool:
    return heap.words(address, 2) == (address - 2 * WORD,) * 2


def _ring_of_arenas(heap: Heap, first: int) -> Iterator[int]:
    """What lies before an arena's bins depends on glibc's version, so each offset is tried."""
    bins: int | None = first
    for _ in range(MAX_ARENAS):
        if bins is None:
            return
        yield bins
        arena = heap.number(bins + _NEXT_ARENA)
        candidates = range(arena + _MOST_BEFORE_BINS, arena, -WORD)
        bins = next((each for each in candidates if _is_empty_bin(heap, each + _LAST_BIN)), None)
        if bins == first:
            return
