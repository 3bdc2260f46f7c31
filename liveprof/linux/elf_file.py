"""Searches the file of a library, for what the loader does not map or the target has not touched.

The file may have been replaced since it was loaded, so check any result against the process.
"""

import os
import struct
from collections.abc import Collection, Iterator
from typing import BinaryIO

from liveprof.linux import elf

MAX_SEARCHED = 512 << 20

_CHUNK = 4 << 20
_SECTION_TABLE = struct.Struct("<40xQ12xH2x")
_SECTION = struct.Struct("<4xI16xQQI20x")
_SYMTAB = 2


def contains(path: str, mark: bytes) -> bool:
    with open(path, "rb") as file:
        return any(_find(file, range(os.fstat(file.fileno()).st_size), [mark]))


def local_symbols(path: str, prefixes: Collection[bytes]) -> dict[bytes, set[int]]:
    """The addresses in the file of the symbols that begin so. A stripped file has none."""
    found: dict[bytes, set[int]] = {each: set() for each in prefixes}
    with open(path, "rb") as file:
        for symbols, names in _symbol_tables(file):
            starts = [(struct.pack("<I", at), each) for each, at in _find(file, names, prefixes)]
            for key, at in _find(file, symbols, dict(starts)):
                if at % elf.SYMBOL.size == 0 and at + elf.SYMBOL.size <= len(symbols):
                    entry = _read(file, symbols.start + at, elf.SYMBOL.size)
                    for prefix in (each for start, each in starts if start == key):
                        found[prefix].add(elf.SYMBOL.unpack(entry)[4])
    return found


def _read(file: BinaryIO, start: int, size: int) -> bytes:
    content = os.pread(file.fileno(), size, start) if start < 2**63 else b""
    if len(content) != size:
        raise elf.ElfError("the file is cut short")
    return content


def _symbol_tables(file: BinaryIO) -> Iterator[tuple[range, range]]:
    """Each with its table of names."""
    start, count = _SECTION_TABLE.unpack(_read(file, 0, _SECTION_TABLE.size))
    sections = list(_SECTION.iter_unpack(_read(file, start, count * _SECTION.size)))
    extents = [range(offset, offset + size) for _, offset, size, _ in sections]
    for extent, (kind, _, _, link) in zip(extents, sections, strict=True):
        if kind == _SYMTAB and link < count:
            yield extent, extents[link]


def _find(file: BinaryIO, extent: range, marks: Collection[bytes]) -> Iterator[tuple[bytes, int]]:
    """Yields each mark with its offset in the extent, which is read a little at a time."""
    extent, overlap = extent[:MAX_SEARCHED], max(map(len, marks), default=1) - 1
    for start in extent[::_CHUNK]:
        chunk = _read(file, start, min(_CHUNK + overlap, extent.stop - start))
        for mark in marks:
            at = chunk.find(mark)
            while 0 <= at < _CHUNK:
                yield mark, start - extent.start + at
                at = chunk.find(mark, at + 1)
