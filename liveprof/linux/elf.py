"""Looks up exported symbols in an ELF image as it lies in memory.

Never in the file: after an upgrade, the one on disk is not the one that a process has loaded.
"""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

Reader = Callable[[int, int], bytes]

MAGIC = b"\x7fELF"
CLASS_64 = 2

_HEADER = struct.Struct("<4sB13xH12xQ16xH")
_SEGMENT = struct.Struct("<IIQQ8xQQ8x")
_DYNAMIC_ENTRY = struct.Struct("<qQ")
SYMBOL = struct.Struct("<IBBHQQ")
HASH_HEADER = struct.Struct("<III4x")

PT_LOAD, _PT_DYNAMIC, PT_TLS = 1, 2, 7
DT_STRTAB, DT_SYMTAB, DT_GNU_HASH, DT_VERSYM = 5, 6, 0x6FFFFEF5, 0x6FFFFFF0
_HIDDEN_VERSION = 0x8000
_PAGE_MASK = 0xFFF
_MAX_DYNAMIC_SIZE = 1 << 16
_MAX_CHAIN = 4096


class ElfError(ValueError):
    pass


class Symbol(NamedTuple):
    address: int
    size: int


class _Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int


def machine_of(header: bytes) -> int | None:
    """The processor that a 64-bit image is for, or None if the header is not that of one."""
    if len(header) < _HEADER.size:
        return None
    magic, word_class, machine, _, _ = _HEADER.unpack_from(header)
    return machine if (magic, word_class) == (MAGIC, CLASS_64) else None


def _segments(read: Reader, start: int) -> list[_Segment]:
    header = read(start, _HEADER.size)
    if machine_of(header) is None:
        raise ElfError("not a 64-bit ELF image")
    *_, table_offset, count = _HEADER.unpack(header)
    table = read(start + table_offset, count * _SEGMENT.size)
    return [_Segment(*fields) for fields in _SEGMENT.iter_unpack(table)]


def _gnu_hash(name: bytes) -> int:
    value = 5381
    for byte in name:
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value


class Image:
    def __init__(self, read: Reader, start: int) -> None:
        self.read = read
        segments = self._segments = _segments(read, start)
        loaded = [segment.address for segment in segments if segment.kind == PT_LOAD]
        self.bias = start - (min(loaded, default=0) & ~_PAGE_MASK)
        self._tables: dict[int, int] = {}
        self._entries: list[tuple[int, int]] = []
        for segment in segments:
            if segment.kind == _PT_DYNAMIC:
                self._read_dynamic(segment)

    @classmethod
    def from_file(cls, content: bytes) -> "Image":
        """Lays a shared library out as the loader would, at address 0."""
        memory = bytearray()
        for segment in _segments(lambda start, size: content[start : start + size], 0):
            if segment.kind == PT_LOAD:
                memory += bytes(segment.address - len(memory))
                memory += content[segment.offset : segment.offset + segment.file_size]
        return cls(lambda start, size: bytes(memory[start : start + size]).ljust(size, b"\0"), 0)

    def _read_dynamic(self, segment: _Segment) -> None:
        size = min(segment.memory_size, _MAX_DYNAMIC_SIZE)
        entries = self.read(self.bias + segment.address, size - size % _DYNAMIC_ENTRY.size)
        for tag, value in _DYNAMIC_ENTRY.iter_unpack(entries):
            if tag == 0:
                return
            self._entries.append((tag, value))
            # The loader rebases some entries in place, and leaves others.
            self._tables[tag] = value if value >= self.bias else value + self.bias

    def numbers(self, tag: int) -> list[int]:
        """The values of the dynamic section's entries with this tag."""
        return [value for each, value in self._entries if each == tag]

    def table(self, tag: int) -> int | None:
        return self._tables.get(tag)

    def ranges(self, kind: int, flags: int = 0) -> list[range]:
        """The addresses of each segment of this kind that has these flags."""
        return [
            range(self.bias + each.address, self.bias + each.address + each.memory_size)
            for each in self._segments
            if each.kind == kind and each.flags & flags == flags
        ]

    def symbol(self, name: str) -> Symbol | None:
        """The default version of a symbol that this image defines."""
        if not {DT_GNU_HASH, DT_SYMTAB, DT_STRTAB} <= self._tables.keys():
            return None
        wanted = name.encode()
        for index in self._candidates(_gnu_hash(wanted)):
            entry = self.read(self._tables[DT_SYMTAB] + index * SYMBOL.size, SYMBOL.size)
            name_offset, _, _, section, address, size = SYMBOL.unpack(entry)
            found = self.read(self._tables[DT_STRTAB] + name_offset, len(wanted) + 1)
            if section and found == wanted + b"\0" and not self._is_hidden(index):
                return Symbol(self.bias + address, size)
        return None

    def _number(self, address: int, size: int) -> int:
        return int.from_bytes(self.read(address, size), "little")

    def _candidates(self, name_hash: int) -> Iterator[int]:
        table = self._tables[DT_GNU_HASH]
        bucket_count, first_index, filter_words = HASH_HEADER.unpack(
            self.read(table, HASH_HEADER.size)
        )
        buckets = table + HASH_HEADER.size + 8 * filter_words
        chains = buckets + 4 * bucket_count
        start = self._number(buckets + 4 * (name_hash % bucket_count), 4) if bucket_count else 0
        for index in range(start, start + _MAX_CHAIN) if start else ():
            # An entry is its symbol's hash, but with the low bit marking the end of the chain.
            entry = self._number(chains + 4 * (index - first_index), 4)
            if entry | 1 == name_hash | 1:
                yield index
            if entry & 1:
                return

    def _is_hidden(self, index: int) -> bool:
        versions = self._tables.get(DT_VERSYM)
        return bool(versions and self._number(versions + 2 * index, 2) & _HIDDEN_VERSION)
