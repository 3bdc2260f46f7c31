"""Python objects, known by their addresses in another process.

The program runs on while we read, so any pointer may be stale. Every length is bounded, and
whatever makes no sense raises UnreadableError. The worst outcome is an answer that is out of date.
"""

import functools
import struct
from collections.abc import Collection
from typing import NamedTuple

from liveprof.cpython.layout import Layout
from liveprof.errors import LiveprofError
from liveprof.linux.elf import Reader

WORD = 8
MAX_ITEMS = 1 << 17
MAX_BYTES = 1 << 22
MAX_TEXT = 4096
_PAGE = 4096
_CACHED_PAGES = 2048
_MAX_TYPE_NAME = 128

# Bits of a type's `tp_flags`.
_INLINE_VALUES, _MANAGED_DICT = 1 << 2, 1 << 4
_IS_INT, _IS_LIST, _IS_TUPLE, _IS_BYTES, _IS_STR, _IS_DICT = (1 << bit for bit in range(24, 30))
_IS_TYPE = 1 << 31

# Bits of a string's state, counted from the field of its width.
_WIDTH_MASK, _COMPACT, _ASCII = 7, 8, 16
_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
_DIGIT_BITS = 30
_DEQUE_BLOCK = 64
_VALUES_ARE_VALID = 3  # The offset of the `valid` flag in inline values.


class UnreadableError(LiveprofError):
    """The target's Python cannot be read, or changed while it was."""


class _Type(NamedTuple):
    name: str
    flags: int
    ancestors: tuple[int, ...]  # Its MRO, which starts with the type itself.


class Heap:
    """Caches the pages that it reads, so make a new one for each query."""

    def __init__(self, read: Reader, layout: Layout, keys: dict[str, int] | None = None) -> None:
        """`keys` has where each attribute's name was last seen. It can outlast this query."""
        self.layout = layout
        self._keys = {} if keys is None else keys
        self._page = functools.lru_cache(_CACHED_PAGES)(lambda index: read(index * _PAGE, _PAGE))
        self._types: dict[int, _Type] = {}
        self._names: dict[int, str | None] = {}

    def read(self, address: int, size: int) -> bytes:
        if not 0 <= size <= MAX_BYTES:
            raise UnreadableError("an object changed while it was read")
        first, offset = divmod(address, _PAGE)
        try:
            if offset + size <= _PAGE:
                return self._page(first)[offset : offset + size]
            pages = map(self._page, range(first, (address + size - 1) // _PAGE + 1))
            return b"".join(pages)[offset : offset + size]
        except OSError:
            raise UnreadableError("an object went while it was read") from None

    def number(self, address: int, size: int = WORD) -> int:
        return int.from_bytes(self.read(address, size), "little", signed=True)

    def words(self, address: int, count: int) -> tuple[int, ...]:
        content = self.read(address, count * WORD)
        return struct.unpack(f"<{count}q", content)

    def c_string(self, address: int, limit: int) -> str:
        text = self.read(address, min(limit, _PAGE - address % _PAGE))
        if b"\0" not in text:
            text = self.read(address, limit)
        return text.partition(b"\0")[0].decode(errors="replace")

    def field(self, obj: int, index: int) -> int:
        """One of the words that follow an object's header."""
        return self.number(obj + self.layout.header + index * WORD)

    def type_of(self, obj: int) -> int:
        return self.field(obj, -1)

    def type_name(self, obj: int) -> str:
        return self._type(obj).name

    def ancestors(self, obj: int) -> tuple[int, ...]:
        """The object's class, and all that it derives from."""
        return self._type(obj).ancestors

    def class_name(self, kind: int) -> str:
        """A class that is written in C has its module in its name."""
        return self.c_string(self.number(kind + self.layout.type_name), _MAX_TYPE_NAME)

    def is_instance(self, obj: int, kind: int) -> bool:
        """Also returns False for an object that has been freed, or for a bad address."""
        try:
            # A freed object keeps its type, but its reference count is zero.
            is_alive = any(self.words(obj, self.layout.header // WORD - 1))
            return is_alive and kind in self._type(obj).ancestors
        except UnreadableError:
            return False

    def string(self, obj: int) -> str | None:
        """Returns None unless the object is a str. A long string is cut to MAX_TEXT."""
        if not obj or not self._type(obj).flags & _IS_STR:
            return None
        layout = self.layout
        state = self.number(obj + layout.string_state, 4) >> layout.string_width_bit
        data = obj + (layout.compact_data if ~state & (_ASCII | _COMPACT) else layout.ascii_data)
        if (width := state & _WIDTH_MASK) not in _ENCODINGS:
            raise UnreadableError("a string changed while it was read")
        length = min(self.field(obj, 0), MAX_TEXT)
        content = self.read(data if state & _COMPACT else self.number(data), length * width)
        return content.decode(_ENCODINGS[width], errors="replace")

    def is_interned(self, string: int) -> bool:
        """Python interns the names in a program's code, and seldom its data."""
        state = self.number(string + self.layout.string_state, 4)
        return bool(state & (1 << self.layout.string_width_bit) - 1)

    def count(self, obj: int) -> int | None:
        """Returns None unless the object is an int from 0 to 2**60."""
        if not obj or not self._type(obj).flags & _IS_INT:
            return None
        length = self.field(obj, 0)
        if self.layout.minor >= 12:  # The sign has moved to the low bits, where 2 is negative.
            length = -1 if length & 2 else length >> 3
        if not 0 <= length <= 2:
            return None
        digits = struct.unpack(
            f"<{length}I", self.read(obj + self.layout.header + WORD, 4 * length)
        )
        return sum(digit << position * _DIGIT_BITS for position, digit in enumerate(digits))

    def byte_string(self, obj: int) -> bytes:
        self._require(obj, _IS_BYTES)
        return self.read(obj + self.layout.bytes_data, self.field(obj, 0))

    def items(self, dictionary: int, limit: int | None = None) -> list[tuple[int, int]]:
        """With a limit, only the oldest ones."""
        self._require(dictionary, _IS_DICT)
        keys = self.number(dictionary + self.layout.dict_keys)
        return self._entries(keys, self.number(dictionary + self.layout.dict_values), limit)

    def raw_entries(self, dictionary: int) -> bytes:
        """They stay the same for as long as its items do, unless it is an instance's `__dict__`."""
        self._require(dictionary, _IS_DICT)
        address, count, width = self._table(self.number(dictionary + self.layout.dict_keys))
        return self.read(address, count * width * WORD)

    def by_name(self, dictionary: int, limit: int | None = None) -> dict[str, int]:
        """The items whose keys are strings."""
        return self._named(self.items(dictionary, limit))

    def attributes(self, obj: int) -> dict[str, int]:
        """Like `vars`, for a module, a class or an instance. Address 0 has no attributes."""
        return self._named(self._attribute_items(obj)) if obj else {}

    def _attribute_items(self, obj: int) -> list[tuple[int, int]]:
        flags, layout = self._type(obj).flags, self.layout
        if flags & _IS_TYPE:
            dictionary = self.number(obj + layout.type_dict)
        elif layout.managed_dict and flags & _MANAGED_DICT:
            if values := self._inline_values(obj, flags):
                keys = self.number(self.type_of(obj) + layout.type_shared_keys)
                return self._entries(keys, values)
            dictionary = self.number(obj + layout.managed_dict)
        else:
            offset = self.number(self.type_of(obj) + layout.type_dict_offset)
            dictionary = self.number(obj + offset) if offset > 0 else 0
        return self.items(dictionary) if dictionary else []

    def _attribute(self, obj: int, name: str) -> int:
        """A module can have thousands of names, so the key that matched last is tried first."""
        values = dict(self._attribute_items(obj))
        last = self._keys.get(name, 0)
        for key in (last, *values) if last in values else values:
            if self._name(key) == name:
                self._keys[name] = key
                return values[key]
        return 0

    def parts(self, obj: int, limit: int) -> Collection[int]:
        """The items of a list, a tuple or a dict, or the attributes of any other object.

        A container with more than `limit` items gives none.
        """
        flags = self._type(obj).flags
        if not flags & (_IS_LIST | _IS_TUPLE | _IS_DICT):
            return self.attributes(obj).values()
        if not 0 < (length := self.field(obj, 0)) <= limit:
            return ()
        if flags & _IS_DICT:
            return [value for _, value in self.items(obj)]
        first = self.field(obj, 1) if flags & _IS_LIST else obj + self.layout.tuple_items
        return self.words(first, length)

    def deque_items(self, deque: int, limit: int) -> list[int]:
        """The newest `limit` of them. A deque is a chain of blocks, with a link at each end."""
        if self.type_name(deque) != "collections.deque":
            raise UnreadableError("an object is not of the expected type")
        count, block, end = (
            min(self.field(deque, 0), limit),
            self.field(deque, 2),
            self.field(deque, 4) + 1,
        )
        items: list[int] = []
        while len(items) < count and 0 < end <= _DEQUE_BLOCK:
            items[:0] = self.words(block + WORD, end)[len(items) - count :]
            block, end = self.number(block), _DEQUE_BLOCK
        return items

    def follow(self, obj: int, *names: str) -> int:
        """The end of a chain of attributes, or 0 if one is missing."""
        for name in names:
            obj = obj and (self._attribute(obj, name) or self._slot(obj, name))
        return obj

    def slots(self, obj: int) -> dict[str, int]:
        """The offset of each of its `__slots__`, and of each field that a class in C exposes."""
        members = (
            each for kind in self.ancestors(obj)[::-1] for each in self.attributes(kind).items()
        )
        return {name: at for name, member in members if (at := self._offset_in(member))}

    def _slot(self, obj: int, name: str) -> int:
        """The value of one of the object's `__slots__`, or 0."""
        offset = self._offset_in(self._attribute(self.type_of(obj), name))
        return offset and self.number(obj + offset)

    def _offset_in(self, descriptor: int) -> int:
        if not descriptor or self.type_name(descriptor) != "member_descriptor":
            return 0
        # The descriptor's fourth field points to a PyMemberDef, whose third word is the offset.
        return self.number(self.field(descriptor, 3) + 2 * WORD)

    def _type(self, obj: int) -> _Type:
        kind, layout = self.type_of(obj), self.layout
        if kind not in self._types:
            if not self.number(self.type_of(kind) + layout.type_flags) & _IS_TYPE:
                raise UnreadableError("an object went while it was read")
            mro = self.number(kind + layout.type_mro)
            self._types[kind] = _Type(
                self.class_name(kind),
                self.number(kind + layout.type_flags),
                self.words(mro + layout.tuple_items, self.field(mro, 0)) if mro else (kind,),
            )
        return self._types[kind]

    def _require(self, obj: int, flag: int) -> None:
        if not self._type(obj).flags & flag:
            raise UnreadableError("an object is not of the expected type")

    def _named(self, items: list[tuple[int, int]]) -> dict[str, int]:
        return {name: value for key, value in items if (name := self._name(key)) is not None}

    def _name(self, key: int) -> str | None:
        """Instances share their keys, so each is decoded once."""
        if key not in self._names:
            self._names[key] = self.string(key)
        return self._names[key]

    def _inline_values(self, obj: int, flags: int) -> int:
        """Since 3.11, an instance keeps bare values until somebody asks for its `__dict__`."""
        layout = self.layout
        if layout.minor == 11:
            return self.number(obj + layout.managed_dict - WORD)
        if layout.minor == 12:
            tagged = self.number(obj + layout.managed_dict)
            return tagged + 1 if tagged & 1 else 0
        if not flags & _INLINE_VALUES:
            return 0
        values = obj + self.number(self.type_of(obj) + layout.type_size)
        return values if self.number(values + _VALUES_ARE_VALID, 1) else 0

    def _table(self, keys: int) -> tuple[int, int, int]:
        """The address of a dictionary's entries, their number, and the words in each.

        An entry is a key and a value, after their hash unless all keys are strings.
        """
        layout = self.layout
        if layout.minor >= 11:
            _, index_bits, kind = self.read(keys + WORD, 3)
            index_bytes, width = 1 << index_bits, 2 if kind else 3
        else:
            slots = self.number(keys + WORD)
            index_bytes, width = slots * (1 if slots <= 0xFF else 2 if slots <= 0xFFFF else 4), 3
        first = keys + layout.keys_indices + index_bytes
        return first, self.number(keys + layout.keys_count), width

    def _entries(self, keys: int, values: int, limit: int | None = None) -> list[tuple[int, int]]:
        layout = self.layout
        first, count, width = self._table(keys)
        if (count := min(count, limit or count)) > MAX_ITEMS:
            raise UnreadableError(f"a dictionary has over {MAX_ITEMS:,} items")
        entries = self.words(first, count * width)
        if values and layout.minor >= 13:
            count = min(count, self.read(values, 1)[0])  # The first byte is their capacity.
        found = (
            self.words(values + layout.values_items, count)
            if values
            else entries[width - 1 :: width]
        )
        return [pair for pair in zip(entries[width - 2 :: width], found, strict=False) if all(pair)]
