"""ptrace's requests for one set of a thread's registers, which every port has."""

import ctypes
from collections.abc import Callable

Ptrace = Callable[[int, int, object], int]  # Makes a request, with its address and its data.

_GETREGSET, _SETREGSET = 0x4204, 0x4205


def read(ptrace: Ptrace, note: int, most_bytes: int) -> bytes:
    buffer = ctypes.create_string_buffer(most_bytes)
    iovec = (ctypes.c_uint64 * 2)(ctypes.addressof(buffer), most_bytes)
    ptrace(_GETREGSET, note, iovec)
    return buffer.raw[: iovec[1]]


def write(ptrace: Ptrace, note: int, content: bytes) -> None:
    buffer = ctypes.create_string_buffer(content, len(content))
    ptrace(_SETREGSET, note, (ctypes.c_uint64 * 2)(ctypes.addressof(buffer), len(content)))
