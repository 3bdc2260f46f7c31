"""Hands the shim to the target and starts the thread that loads it.

The table that is filled in here is laid out in `shim/src/arch/bootstrap.h`.
"""

import contextlib
import fcntl
import mmap
import os
import struct
from typing import BinaryIO

from liveprof.attach.arch import Syscall
from liveprof.attach.connect import own_build
from liveprof.attach.inject.borrowed_thread import BorrowedThread, call_failure
from liveprof.attach.inject.libc import Libc
from liveprof.attach.refusal import RefusedError
from liveprof.linux import elf, proc
from liveprof.linux.maps import MemoryMap

_TABLE_OFFSET = 0x200
_TABLE = struct.Struct("<13Q32s64s")
_ENTRY_NAME = b"liveprof_serve"
_FILE_NAME_OFFSET = 0x400
_FILE_NAME = b"liveprof-shim\0"
_MAPPED_NAME = f"/memfd:{_FILE_NAME[:-1].decode()}"
_MFD_CLOEXEC = 1
_FIRST_FREE_DESCRIPTOR = 3


class Bootstrap:
    def __init__(self, pid: int, library: bytes, libc: Libc) -> None:
        self._pid = pid
        self._library = library
        self._libc = libc
        self._own_pids = proc.namespace_ids(proc.status(pid))
        self._spare_descriptor = _highest_free_descriptor(pid)
        # The loader knows libraries by their paths. If the program has closed the descriptor of
        # another build, ours may get the same number, so extra slashes keep the two paths apart.
        self._padding = "/" * _count_loaded(MemoryMap.of(pid))
        image = elf.Image.from_file(library)
        code = image.symbol("liveprof_bootstrap")
        if code is None or code.size > _TABLE_OFFSET:
            raise RefusedError(own_build.DAMAGED)
        self._code = image.read(*code)

    def run(self, thread: BorrowedThread) -> BinaryIO:
        """Returns the library's file, at the position where a failure to load will be reported."""
        with contextlib.ExitStack() as undo:
            protection = mmap.PROT_READ | mmap.PROT_EXEC
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
            page = thread.syscall(Syscall.MMAP, 0, mmap.PAGESIZE, protection, flags, -1, 0)
            undo.callback(thread.syscall, Syscall.MUNMAP, page, mmap.PAGESIZE)

            descriptor = self._create_file(thread, page)
            undo.callback(thread.syscall, Syscall.CLOSE, descriptor)
            file = undo.enter_context(open(proc.path(self._pid, f"fd/{descriptor}"), "r+b"))
            file.write(self._library)
            file.flush()
            thread.write_code(page, self._page(descriptor, self._path_within(descriptor, file)))

            # If the call below is cut short, the thread is still using the page.
            cleanup = undo.pop_all()
        finished = thread.call(
            page,
            until=lambda now: (
                now.syscall_number == Syscall.GETPID
                and 0 <= now.instruction_pointer - page < mmap.PAGESIZE
            ),
        )
        if error_number := finished.syscall_arguments[0]:
            cleanup.close()
            raise call_failure("pthread_create", error_number)
        return file

    def _create_file(self, thread: BorrowedThread, page: int) -> int:
        """A memfd works across users and namespaces, and with nothing writable."""
        thread.write_code(page + _FILE_NAME_OFFSET, _FILE_NAME)
        descriptor = thread.syscall(Syscall.MEMFD_CREATE, page + _FILE_NAME_OFFSET, _MFD_CLOEXEC)
        # It is moved to a high number, because the program may count on getting the lowest one.
        try:
            return thread.syscall(
                Syscall.FCNTL, descriptor, fcntl.F_DUPFD_CLOEXEC, self._spare_descriptor
            )
        finally:
            thread.syscall(Syscall.CLOSE, descriptor)

    def _path_within(self, descriptor: int, file: BinaryIO) -> str:
        """Avoids /proc/self: a debugger would later open its own descriptor by it, and hang."""
        for own_pid in reversed(self._own_pids):
            path = f"/proc/{own_pid}/fd/{self._padding}{descriptor}"
            with contextlib.suppress(OSError):
                seen = os.stat(proc.path(self._pid, f"root{path}"))
                if os.path.samestat(seen, os.fstat(file.fileno())):
                    return path
        raise RefusedError("It has no /proc, through which it would load liveprof. Mount one.")

    def _page(self, descriptor: int, path: str) -> bytes:
        libc = self._libc
        table = _TABLE.pack(
            *(libc.errno_location, libc.pthread_create, libc.pthread_self, libc.pthread_detach),
            *(libc.dlopen, libc.dlsym, libc.dlerror, libc.dlopen_flags),
            *(descriptor, len(self._library)),
            *(libc.pthread_attr_init, libc.pthread_attr_setstacksize, libc.stack_size),
            *(_ENTRY_NAME, path.encode()),
        )
        return self._code.ljust(_TABLE_OFFSET, b"\0") + table


def _highest_free_descriptor(pid: int) -> int:
    """Stays within the descriptor table, since growing that would pause it for milliseconds."""
    size = int(proc.status(pid)["FDSize"])
    numbers = range(
        _FIRST_FREE_DESCRIPTOR, min(size, proc.soft_limit(pid, "Max open files") or size)
    )
    return max(set(numbers) - proc.descriptors(pid).keys(), default=_FIRST_FREE_DESCRIPTOR)


def is_being_loaded(pid: int, memory_map: MemoryMap) -> bool:
    """Whether an earlier injector has left a library that the loader has not got to yet."""
    given = sum(link.startswith(_MAPPED_NAME) for link in proc.descriptors(pid).values())
    return given > _count_loaded(memory_map)


def _count_loaded(memory_map: MemoryMap) -> int:
    """How many injected shims are loaded, of any build."""
    return sum(each.path == _MAPPED_NAME and each.is_executable for each in memory_map)
