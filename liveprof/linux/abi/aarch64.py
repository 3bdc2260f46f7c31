"""The aarch64 side of `abi`."""

import struct
from collections.abc import Iterator

LARGEST_PAGE = 65536
GET_ROBUST_LIST = 100
PERF_EVENT_OPEN = 241
MEMFD_CREATE = 279
ABSOLUTE, GLOB_DAT, JUMP_SLOT = 257, 1025, 1026
OTHER_CALLING_CONVENTION = (
    0x80  # STO_AARCH64_VARIANT_PCS, as for a function that takes SVE vectors.
)
RESULT_ARGUMENTS = 0  # That address has a register of its own.
MUTEX_SIZE = 48
THREAD_ID_OFFSET = 0xD0

_ADRP_MASK, _ADRP = 0x9F000000, 0x90000000
_IMMEDIATE_MASK, _ADD, _LDR = 0xFFC00000, 0x91000000, 0xF9400000
_LDR_32, _LDAR_32 = 0xB9400000, 0x88C00000  # The second loads an atomic, and has no offset.
_OFFSET_UNITS = {_LDR: 8, _LDR_32: 4, _LDAR_32: 0}
_ADRP_UNIT = 4096


def addresses_taken(code: bytes, start: int) -> Iterator[int]:
    return (address for kind, address in _references(code, start) if kind == _ADD)


def addresses_loaded(code: bytes, start: int) -> Iterator[int]:
    return (address for kind, address in _references(code, start) if kind == _LDR)


def integers_loaded(code: bytes, start: int) -> Iterator[int]:
    return (address for kind, address in _references(code, start) if kind in (_LDR_32, _LDAR_32))


def _references(code: bytes, start: int) -> Iterator[tuple[int, int]]:
    """An `adrp` puts the upper bits of an address into a register, and later code adds the rest."""
    values: dict[int, int] = {}  # By register.
    for index, (word,) in enumerate(struct.iter_unpack("<I", code[: len(code) & ~3])):
        destination, source, immediate = word & 31, word >> 5 & 31, word >> 10 & 0xFFF
        kind = word & _IMMEDIATE_MASK
        if word & _ADRP_MASK == _ADRP:
            distance = (word >> 5 & 0x3FFFF) << 2 | word >> 29 & 3
            distance -= (word >> 23 & 1) << 20  # The sign.
            values[destination] = ((start + 4 * index) // _ADRP_UNIT + distance) * _ADRP_UNIT
        elif kind == _ADD and source in values:
            values[destination] = values[source] + immediate
            yield kind, values[destination]
        elif kind in _OFFSET_UNITS and source in values:
            yield kind, values[source] + _OFFSET_UNITS[kind] * immediate
