"""Finds the vtables of a C++ class and its subclasses in a stripped library, by their RTTI."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from liveprof.engines.library import Library
from liveprof.linux.demangling import demangled

_PT_GNU_RELRO = 0x6474E552
_WORD = 8
_MAX_BASES = 32
_MAX_DEPTH = 16
# What a type_info's own vtable says of the class's bases.
_KINDS = {
    "_ZTVN10__cxxabiv117__class_type_infoE": "none",
    "_ZTVN10__cxxabiv120__si_class_type_infoE": "one",
    "_ZTVN10__cxxabiv121__vmi_class_type_infoE": "several",
}


class Vtable(NamedTuple):
    name: str  # The name of the class.
    address: int  # The address of the first function's slot.

    def slot_address(self, index: int) -> int:
        return self.address + index * _WORD


class Classes:
    def __init__(self, library: Library) -> None:
        self._library = library
        constants = next(iter(library.image.ranges(_PT_GNU_RELRO)), range(0))
        self.start = constants.start + -constants.start % _WORD
        size = max(constants.stop - self.start, 0) // _WORD * _WORD
        self.words: list[int] = memoryview(library.read(self.start, size)).cast("Q").tolist()
        self._kinds = {
            address: _KINDS[symbol] for address, symbol in library.linking.pointers_into(_KINDS)
        }
        self._name = functools.cache(
            lambda info: library.linking.text_at(library.word(info + _WORD))
        )

    def vtables(self, base: str) -> Iterator[Vtable]:
        """Yields the vtables through which objects are used as `base`, a mangled class name."""
        offsets = {info: self._offset_of(base, info, _MAX_DEPTH) for info in self._kinds}
        words = self.words
        for index in range(1, len(words) - 3):
            offset = offsets.get(words[index])
            # In a vtable, the offset to the whole object precedes the type_info. An abstract class
            # has no destructors, so check the slot after them to rule out other references.
            is_placed = offset is not None and words[index - 1] == -offset % 2**64
            if is_placed and self._library.has_code_at(words[index + 3]):
                name = demangled("_ZTS" + self._name(words[index]).lstrip("*"))
                yield Vtable(
                    name.removeprefix("typeinfo name for "), self.start + (index + 1) * _WORD
                )

    def _offset_of(self, base: str, info: int, depth: int) -> int | None:
        if info not in self._kinds or not depth:
            return None
        if self._name(info) == base:
            return 0
        for parent, offset in self._bases(info):
            if (further := self._offset_of(base, parent, depth - 1)) is not None:
                return offset + further
        return None

    def _bases(self, info: int) -> Iterator[tuple[int, int]]:
        word = self._library.word
        if self._kinds[info] == "one":
            yield word(info + 2 * _WORD), 0
        elif self._kinds[info] == "several":
            for index in range(min(word(info + 2 * _WORD) >> 32, _MAX_BASES)):
                parent, placing = (word(info + (3 + 2 * index + i) * _WORD) for i in (0, 1))
                if not placing & 1:  # A virtual base has no fixed offset.
                    yield parent, placing >> 8
