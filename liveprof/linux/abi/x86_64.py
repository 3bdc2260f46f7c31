"""The x86-64 side of `abi`."""

import re
from collections.abc import Iterator

LARGEST_PAGE = 4096
GET_ROBUST_LIST = 274
PERF_EVENT_OPEN = 298
MEMFD_CREATE = 319
ABSOLUTE, GLOB_DAT, JUMP_SLOT = 1, 6, 7
OTHER_CALLING_CONVENTION = 0
RESULT_ARGUMENTS = 1
MUTEX_SIZE = 40
THREAD_ID_OFFSET = 0x2D0

# `lea` and `mov`, from [rip + N] to any register.
_LEA, _MOV = (
    re.compile(rb"[\x48\x4c]%b[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....)" % opcode, re.DOTALL)
    for opcode in (rb"\x8d", rb"\x8b")
)
_MOV_32 = re.compile(rb"\x8b[\x05\x0d\x15\x1d\x2d\x35\x3d](....)", re.DOTALL)


def addresses_taken(code: bytes, start: int) -> Iterator[int]:
    return _operands_of(_LEA, code, start)


def addresses_loaded(code: bytes, start: int) -> Iterator[int]:
    return _operands_of(_MOV, code, start)


def integers_loaded(code: bytes, start: int) -> Iterator[int]:
    return _operands_of(_MOV_32, code, start)


def _operands_of(instruction: re.Pattern[bytes], code: bytes, start: int) -> Iterator[int]:
    for found in instruction.finditer(code):
        yield start + found.end() + int.from_bytes(found[1], "little", signed=True)
