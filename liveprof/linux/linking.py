"""What a loaded ELF image exports and imports, in bulk. pyelftools takes twenty times as long."""

import functools
import struct
from collections.abc import Container, Iterator
from typing import NamedTuple

from liveprof.linux import abi, elf
from liveprof.linux.elf import Image

MAX_TABLE = 256 << 20

_DT_NEEDED, _DT_PLTRELSZ, _DT_HASH, _DT_RELA, _DT_RELASZ = 1, 2, 4, 7, 8
_DT_STRSZ, _DT_SONAME, _DT_JMPREL, _DT_RELACOUNT = 10, 14, 23, 0x6FFFFFF9
_RELOCATION = struct.Struct("<QIIq")
_FUNCTION_TYPES = (2, 10)  # STT_FUNC and STT_GNU_IFUNC.
_MAX_NAME = 4096
_MAX_VTABLE = 1 << 16


class Reference(NamedTuple):
    symbol: str
    kind: int
    address: int  # Where the loader writes the pointer.


class Linking:
    def __init__(self, image: Image) -> None:
        self._image = image

    def names(self) -> tuple[str | None, list[str]]:
        """The image's soname, and the sonames of the libraries that it needs."""
        own, needed = (
            [self.text_at((self._image.table(elf.DT_STRTAB) or 0) + offset) for offset in offsets]
            for offsets in map(self._image.numbers, (_DT_SONAME, _DT_NEEDED))
        )
        return next(iter(own), None), needed

    def text_at(self, address: int) -> str:
        return self._image.read(address, _MAX_NAME).partition(b"\0")[0].decode(errors="replace")

    def exported_functions(self) -> dict[str, int]:
        return {
            self._name(name): self._image.bias + address
            for name, info, _, section, address, _ in self._symbols(self._symbol_count())
            if section and info & 0xF in _FUNCTION_TYPES
        }

    def unusual_functions(self) -> set[str]:
        """Those that do not follow the usual calling convention."""
        return {
            self._name(name)
            for name, _, other, *_ in self._symbols(self._symbol_count())
            if other & abi.OTHER_CALLING_CONVENTION
        }

    @functools.cached_property
    def exported_vtable_entries(self) -> set[int]:
        return {
            self._image.bias + entry
            for name, _, _, section, address, size in self._symbols(self._symbol_count())
            if section and self._strings.startswith(b"_ZTV", name)
            for entry in range(address, address + min(size, _MAX_VTABLE), 8)
        }

    @functools.cached_property
    def references(self) -> list[Reference]:
        return [reference for reference, addend in self._relocations if not addend]

    def pointers_into(self, symbols: Container[str]) -> Iterator[tuple[int, str]]:
        return (
            (each.address, each.symbol) for each, _ in self._relocations if each.symbol in symbols
        )

    @functools.cached_property
    def _relocations(self) -> list[tuple[Reference, int]]:
        # Relative relocations name no symbol. They come first and are the majority, so skip them.
        unnamed = sum(self._image.numbers(_DT_RELACOUNT)) * _RELOCATION.size
        tables = self._table(_DT_RELA, _DT_RELASZ, unnamed) + self._table(_DT_JMPREL, _DT_PLTRELSZ)
        rows = [
            (index, kind, address, addend)
            for address, kind, index, addend in _RELOCATION.iter_unpack(tables)
            if index and kind in (abi.ABSOLUTE, abi.GLOB_DAT, abi.JUMP_SLOT)
        ]
        symbols = self._symbols(max(rows, default=(0,))[0] + 1)
        names = {index: self._name(symbols[index][0]) for index in {row[0] for row in rows}}
        return [
            (Reference(names[index], kind, self._image.bias + address), addend)
            for index, kind, address, addend in rows
        ]

    def _read(self, address: int | None, size: int) -> bytes:
        if size > MAX_TABLE:
            raise elf.ElfError("a table is too large")
        return self._image.read(address, size) if address and size > 0 else b""

    def _table(self, tag: int, size_tag: int, skipped: int = 0) -> bytes:
        start = self._image.table(tag)
        return self._read(start and start + skipped, sum(self._image.numbers(size_tag)) - skipped)

    @functools.cached_property
    def _strings(self) -> bytes:
        return self._table(elf.DT_STRTAB, _DT_STRSZ)

    def _name(self, offset: int) -> str:
        return self._strings[offset : self._strings.find(0, offset)].decode(errors="replace")

    def _symbols(self, count: int) -> list[tuple[int, ...]]:
        table = self._read(self._image.table(elf.DT_SYMTAB), count * elf.SYMBOL.size)
        return list(elf.SYMBOL.iter_unpack(table))

    def _words(self, address: int, count: int) -> Iterator[int]:
        return iter(memoryview(self._read(address, 4 * count)).cast("I"))

    def _symbol_count(self) -> int:
        """Only the hash tables give the number of symbols.

        In GNU's, it is where the last chain ends.
        """
        if not (table := self._image.table(elf.DT_GNU_HASH)):
            table = self._image.table(_DT_HASH)
            return next(self._words(table + 4, 1)) if table else 0
        bucket_count, first, filter_words = self._words(table, 3)
        buckets = table + elf.HASH_HEADER.size + 8 * filter_words
        last = max(self._words(buckets, bucket_count), default=0)
        chain = self._words(buckets + 4 * (bucket_count + last - first), 1024) if last else ()
        return next((last + index + 1 for index, entry in enumerate(chain) if entry & 1), 0)
