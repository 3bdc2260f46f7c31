"""Reads a pickle of plain data, and refuses any other.

`pickle.Unpickler` can be kept from importing, but a few bytes still make it allocate gigabytes for
its memo, or hash a tuple for ever. Here tuples come out as lists, which cannot be keys.
"""

import pickletools
from typing import Any

from liveprof.errors import LiveprofError
from liveprof.formats.progress import Progress, quietly

MAX_CONTAINERS = 3_000_000
MAX_PENDING = 1_200_000  # Values that are in no container yet.
MAX_SHARED = 12_000_000  # Values that may be referred to again.

_CHECK_STEP = 1 << 14
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_NUMBERS = ("INT", "BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT")
_SCALARS = frozenset([*_NUMBERS, "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"])
_TUPLE_LENGTHS = {"EMPTY_TUPLE": 0, "EMPTY_LIST": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_IMPORTS = ("GLOBAL", "STACK_GLOBAL", "INST", "EXT1", "EXT2", "EXT4")


def is_pickle(start: bytes) -> bool:
    return len(start) > 2 and start[0] == 0x80 and 2 <= start[1] <= 5


def loads(content: bytes, name: str, progress: Progress = quietly) -> object:
    machine = _Machine()
    try:
        for count, (opcode, argument, offset) in enumerate(pickletools.genops(content)):
            if not count % _CHECK_STEP:
                progress("Unpickling", (offset or 0) / len(content))
                if machine.is_too_large():
                    raise LiveprofError(
                        f"{name} is a pickle of too many values. The limit is {MAX_CONTAINERS:,} "
                        "lists and dictionaries."
                    )
            if opcode.name in _IMPORTS:
                raise LiveprofError(
                    f"{name} is a pickle that names a class or a function. Loading it could run "
                    "any code, so liveprof does not."
                )
            machine.step(opcode.name, argument)
        return machine.stack.pop()
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        raise LiveprofError(
            f"{name} is a pickle that is cut short, or not of plain data."
        ) from None


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, object] = {}
        self._containers = 0

    def is_too_large(self) -> bool:
        return (
            self._containers > MAX_CONTAINERS
            or len(self.stack) + len(self._marks) > MAX_PENDING
            or len(self._memo) > MAX_SHARED
        )

    def step(self, opcode: str, argument: Any) -> None:
        if opcode in _SCALARS or opcode in _CONSTANTS:
            self.stack.append(_CONSTANTS.get(opcode, argument))
        elif opcode in ("BINGET", "LONG_BINGET"):
            self.stack.append(self._memo[argument])
        elif opcode in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            self._memo[len(self._memo) if argument is None else argument] = self.stack[-1]
        elif opcode == "MARK":
            self._marks.append(len(self.stack))
        elif opcode not in ("PROTO", "FRAME", "STOP"):
            self._build(opcode)

    def _build(self, opcode: str) -> None:
        if opcode == "EMPTY_DICT":
            self._containers += 1
            self.stack.append({})
        elif opcode in _TUPLE_LENGTHS or opcode == "TUPLE":
            self._containers += 1
            self.stack.append(self._take(_TUPLE_LENGTHS.get(opcode)))
        elif opcode in ("APPEND", "APPENDS"):
            items = self._take(1 if opcode == "APPEND" else None)
            self.stack[-1].extend(items)
        elif opcode in ("SETITEM", "SETITEMS"):
            items = self._take(2 if opcode == "SETITEM" else None)
            self.stack[-1].update(zip(items[::2], items[1::2], strict=True))
        else:
            raise ValueError(opcode)

    def _take(self, count: int | None) -> list[Any]:
        """That many items from the top, or else all since the last mark."""
        start = self._marks.pop() if count is None else len(self.stack) - count
        items, self.stack[start:] = self.stack[start:], []
        return items
