"""A library in the target, read through the shim. That needs no ptrace, and hides our hooks."""

import functools
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from liveprof.linux import abi, elf
from liveprof.linux.elf import Image
from liveprof.linux.linking import Linking, Reference
from liveprof.protocol.plan import FunctionHook, Slot

# Takes a library's start, an address and a size. Raises OSError if the library has been unloaded.
LibraryReader = Callable[[int, int, int], bytes]

_BLOCK = 1 << 16
_EXECUTABLE = 1
_USUAL_ADDRESSES = 6  # The start-up code of any library takes this many functions' addresses.
# It also refers to these, on some processors through a PLT, however the library was built.
_START_UP_CALLS = ("__cxa_finalize", "__gmon_start__")


def _read_through_blocks(read: LibraryReader, start: int) -> elf.Reader:
    block = functools.cache(lambda index: read(start, index * _BLOCK, _BLOCK))

    def read_cached(address: int, size: int) -> bytes:
        first, offset = divmod(address, _BLOCK)
        indexes = range(first, (address + size - 1) // _BLOCK + 1)
        return b"".join(map(block, indexes))[offset : offset + size]

    return read_cached


class Library:
    """It caches every block that it reads, so drop it after one scan."""

    def __init__(self, path: str, start: int, read: LibraryReader, root: str = "") -> None:
        """`root` is where liveprof sees the target's files."""
        self.path, self.file = path, root + path
        self.name = os.path.basename(path)
        self.start = start
        # A method would make a cycle with `image`, and megabytes would wait for a full collection.
        self.read = _read_through_blocks(read, start)

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")

    @functools.cached_property
    def image(self) -> Image:
        return Image(self.read, self.start)

    @functools.cached_property
    def linking(self) -> Linking:
        return Linking(self.image)

    @functools.cached_property
    def _code(self) -> list[range]:
        return self.image.ranges(elf.PT_LOAD, _EXECUTABLE)

    def has_code_at(self, address: int) -> bool:
        return any(address in each for each in self._code)

    def slot(self, address: int) -> Slot:
        return Slot(self.start, address, self.word(address))

    def calls(self) -> list[Reference]:
        """The pointers that the library calls through, without those that it may only compare."""
        references = self.linking.references
        kinds = Counter(each.kind for each in references if each.symbol not in _START_UP_CALLS)
        # A library built with -fno-plt, as on conda-forge, calls through its GLOB_DAT entries.
        has_plt = kinds[abi.JUMP_SLOT] >= max(kinds[abi.GLOB_DAT] - _USUAL_ADDRESSES, 0) / 4
        return [
            each
            for each in references
            if each.kind == abi.JUMP_SLOT
            or (each.kind == abi.GLOB_DAT and not has_plt)
            or (each.kind == abi.ABSOLUTE and each.symbol.startswith("_Z"))  # In a vtable.
        ]

    def target_of(self, call: Reference, loaded: Sequence["Library"]) -> int | None:
        """The function that the call leads to, or will once it is bound. None if unknown."""
        value, own = self.word(call.address), self.image.symbol(call.symbol)
        is_unbound = call.kind == abi.JUMP_SLOT and self.has_code_at(value)
        if not is_unbound or (own and own.address == value):
            return value or None
        definitions = list(filter(None, (each.definition_of(call.symbol) for each in loaded)))
        return definitions[0] if len(definitions) == 1 else None

    def definition_of(self, symbol: str) -> int | None:
        try:
            found = self.image.symbol(symbol)
        except (OSError, elf.ElfError):  # Code that the loader did not map.
            return None
        return found and found.address

    def hooks(
        self, describe: Callable[[str], FunctionHook | None], loaded: Sequence["Library"]
    ) -> list[FunctionHook]:
        """Hooks for the library's calls to each symbol for which `describe` returns one."""
        describe = functools.cache(describe)
        return grouped_by_hook(
            (replace(hook, function=function), self.slot(call.address))
            for call in self.calls()
            if (hook := describe(call.symbol)) and (function := self.target_of(call, loaded))
        )


def grouped_by_hook(pairs: Iterable[tuple[FunctionHook, Slot]]) -> list[FunctionHook]:
    slots: dict[FunctionHook, list[Slot]] = defaultdict(list)
    for hook, slot in pairs:
        slots[hook].append(slot)
    return [replace(hook, slots=tuple(each)) for hook, each in slots.items()]
