"""The system calls that `os` and `fcntl` lack in a Python built for an old glibc, as conda's is."""

import ctypes
import fcntl
import os

from liveprof.linux import abi

_PIDFD_OPEN = 434  # Newer calls have the same number on every processor.
_MFD_CLOEXEC = 1
_F_GET_SEALS, _F_SEAL_SHRINK = 1034, 2
_LIBC = ctypes.CDLL(None, use_errno=True)


def memfd_create(name: str) -> int:
    return call(abi.MEMFD_CREATE, name.encode(), _MFD_CLOEXEC)


def pidfd_open(pid: int) -> int:
    return call(_PIDFD_OPEN, pid, 0)


def is_sealed_against_shrinking(descriptor: int) -> bool:
    return bool(fcntl.fcntl(descriptor, _F_GET_SEALS) & _F_SEAL_SHRINK)


def call(number: int, *arguments: int | bytes) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    if (result := _LIBC.syscall(ctypes.c_long(number), *words)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)
