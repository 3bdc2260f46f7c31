import errno
import os
import weakref
from types import TracebackType

from liveprof.linux import proc


class Memory:
    """Another process's memory. After an exec, it still refers to the old address space."""

    def __init__(self, pid: int, *, writable: bool = False, descriptor: int | None = None) -> None:
        """If the process has opened its memory for us, pass `descriptor`. This object closes it."""
        if descriptor is None:
            descriptor = os.open(proc.path(pid, "mem"), os.O_RDWR if writable else os.O_RDONLY)
        self._file = descriptor
        self._close = weakref.finalize(self, os.close, descriptor)

    def __enter__(self) -> "Memory":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._close()

    def fileno(self) -> int:
        return self._file

    def duplicate(self) -> int:
        return os.dup(self._file)

    def read(self, address: int, size: int) -> bytes:
        data = os.pread(self._file, size, address) if 0 <= address < 2**63 else b""
        if len(data) != size:
            raise OSError(errno.EIO, f"cannot read {size} bytes at {address:#x}")
        return data

    def write(self, address: int, data: bytes) -> None:
        if os.pwrite(self._file, data, address) != len(data):
            raise OSError(errno.EIO, f"cannot write {len(data)} bytes at {address:#x}")
