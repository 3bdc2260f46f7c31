"""Finds the library that started a thread, which tells an OpenMP worker from any other.

Pool threads rarely name themselves. But glibc keeps each thread's start function in its descriptor,
and the kernel knows where that is, because the thread's list of robust mutexes is in it too.
"""

import ctypes
import re
import struct
from collections.abc import Iterable

from liveprof.linux import abi
from liveprof.linux.maps import MemoryMap
from liveprof.linux.memory import Memory

_SEARCHED_WORDS = 128  # From the list's head to past the start function, in every glibc.

_POOLS = {
    "openmp": re.compile(r"lib(gomp|i?omp)"),
    "openblas": re.compile(r"lib\w*openblas"),
    "tbb": re.compile(r"libtbb"),
    "jemalloc": re.compile(r"libjemalloc"),
    "tokenizers": re.compile(r"tokenizers\."),
}


def pools_of(pid: int, tids: Iterable[int], granted: Memory | None) -> dict[int, str] | None:
    """The known pool of each thread that has one. None if the process cannot be read.

    `granted` is memory that the shim has opened.
    """
    try:
        memory, memory_map = granted or Memory(pid), MemoryMap.of(pid)
        origins = {tid: _starting_library(tid, memory, memory_map) for tid in tids}
    except OSError:
        return None
    return {
        tid: pool
        for tid, library in origins.items()
        for pool, pattern in _POOLS.items()
        if pattern.match(library)
    }


def _starting_library(tid: int, memory: Memory, memory_map: MemoryMap) -> str:
    head, length = ctypes.c_uint64(), ctypes.c_size_t()
    if ctypes.CDLL(None).syscall(abi.GET_ROBUST_LIST, tid, *map(ctypes.byref, (head, length))):
        return ""
    try:
        words = memory.read(head.value, 8 * _SEARCHED_WORDS)
    except OSError:
        return ""
    for (word,) in struct.iter_unpack("<Q", words):
        if (mapping := memory_map.at(word)) and mapping.is_executable:
            return mapping.file_name
    return ""
