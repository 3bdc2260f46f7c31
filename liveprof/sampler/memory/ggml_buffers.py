"""Charges what is resident of ggml's buffers to the kinds of the account, and to owners."""

import contextlib
import mmap
import os
from collections import Counter
from collections.abc import Sequence

from liveprof.linux import proc
from liveprof.linux.maps import MemoryMap
from liveprof.protocol.events import memory as m
from liveprof.walker.library import Backing

_ENTRY = 8  # The bytes for each page in a pagemap. The last has its flags.
_PAGES_AT_ONCE = 1 << 18
_IS_PRESENT, _IS_OF_FILE = 0x80, 0x20
_RELEVANT_FLAGS = bytes(flags & (_IS_PRESENT | _IS_OF_FILE) for flags in range(256))
_BY_USAGE = {1: ("(weights)", m.PARAMETERS), 2: ("(compute buffers)", m.OTHER_TENSORS)}
_OF_ANY_OTHER = ("(KV cache)", m.OTHER_TENSORS)

KINDS = (m.PARAMETERS, m.OTHER_TENSORS)


def measure(
    pid: int, buffers: Sequence[m.GgmlBuffer]
) -> tuple[Counter[tuple[str, str, Backing]], list[m.Owner]]:
    """A buffer on a GPU is left out. Its address is made up, or nothing is resident there."""
    mappings = MemoryMap.of(pid) if buffers else MemoryMap("")
    found: Counter[tuple[str, str, Backing]] = Counter()
    owners: dict[str, m.Owner] = {}
    for buffer in buffers:
        if not (mappings.at(buffer.address) and mappings.at(buffer.address + buffer.size - 1)):
            continue
        name, kind = _BY_USAGE.get(buffer.usage, _OF_ANY_OTHER)
        if not (resident := _resident(pid, buffer)).total():
            continue
        found.update({(m.HOST, kind, backing): size for backing, size in resident.items()})
        known = owners.get(name) or m.Owner(m.HOST, name, 0, 0, 0, None, "ggml", kind, 0, 0)
        owners[name] = known._replace(
            bytes=known.bytes + resident.total(),
            size=known.size + buffer.size,
            items=known.items + 1,
        )
    return found, list(owners.values())


def _resident(pid: int, buffer: m.GgmlBuffer) -> Counter[Backing]:
    pages = range(buffer.address // mmap.PAGESIZE, (buffer.address + buffer.size) // mmap.PAGESIZE)
    sizes: Counter[Backing] = Counter()
    with (
        contextlib.suppress(FileNotFoundError, PermissionError),
        open(proc.path(pid, "pagemap"), "rb") as file,
    ):
        for first in pages[::_PAGES_AT_ONCE]:
            count = min(_PAGES_AT_ONCE, pages.stop - first)
            entries = os.pread(file.fileno(), count * _ENTRY, first * _ENTRY)
            flags = entries[_ENTRY - 1 :: _ENTRY].translate(_RELEVANT_FLAGS)
            sizes[Backing.ANONYMOUS] += flags.count(_IS_PRESENT) * mmap.PAGESIZE
            sizes[Backing.FILE] += flags.count(_IS_PRESENT | _IS_OF_FILE) * mmap.PAGESIZE
    return sizes
