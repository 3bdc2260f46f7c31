"""Hands the shim to the target and starts the thread that loads it. See `shim/src/arch/x86_64/bootstrap.S`."""

import contextlib
import fcntl
import mmap
import os
import struct
from typing import BinaryIO

from liveprof.attach.arch.x86_64.syscalls import Syscall
from liveprof.attach.inject.borrowed_thread import BorrowedThread, call_failure
from liveprof.attach.inject.libc import Libc
from liveprof.attach.refusal import RefusedError
from liveprof.linux import elf, proc
from liveprof.linux.maps import MemoryMap
from liveprof.linux.memory import Memory

_PAGE_SIZE = 4096
_TABLE_OFFSET = 0x200
_TABLE = struct.Struct("<13Q32s64s")
_ENTRY_NAME = b"liveprof_serve"
_FILE_NAME_OFFSET = 0x400
_FILE_NAME = b"liveprof-shim\0"
_MFD_CLOEXEC = 1
_FIRST_FREE_DESCRIPTOR = 3


class Bootstrap:
    def __init__(self, pid: int, library: bytes, memory: Memory, libc: Libc) -> None:
        self._pid = pid
        self._library = library
        self._memory = memory
        self._libc = libc
        self._own_pids = proc.namespace_ids(proc.status(pid))
        self._spare_descriptor = _highest_free_descriptor(pid)
        image = elf.Image.from_file(library)
        code = image.symbol("liveprof_bootstrap")
        if code is None or code.size > _TABLE_OFFSET:
            raise RefusedError("liveprof's own library is damaged. Reinstall liveprof.")
        self._code = image.read(*code)

    def run(self, thread: BorrowedThread) -> BinaryIO:
        """Returns the library's file, at the position where a failure to load will be reported."""
        with contextlib.ExitStack() as undo:
            protection = mmap.PROT_READ | mmap.PROT_EXEC
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
            page = thread.syscall(Syscall.MMAP, 0, _PAGE_SIZE, protection, flags, -1, 0)
            undo.callback(thread.syscall, Syscall.MUNMAP, page, _PAGE_SIZE)

            descriptor = self._create_file(thread, page)
            undo.callback(thread.syscall, Syscall.CLOSE, descriptor)
            file = undo.enter_context(open(proc.path(self._pid, f"fd/{descriptor}"), "r+b"))
            file.write(self._library)
            file.flush()
            self._memory.write(page, self._page(descriptor, self._path_within(descriptor, file)))

            # If the call below is cut short, the thread is still using the page.
            cleanup = undo.pop_all()
        finished = thread.call(
            page,
            until=lambda now: now.orig_rax == Syscall.GETPID and 0 <= now.rip - page < _PAGE_SIZE,
        )
        if finished.rdi:
            cleanup.close()
            raise call_failure("pthread_create", finished.rdi)
        return file

    def _create_file(self, thread: BorrowedThread, page: int) -> int:
        """A memfd works across users and namespaces, and with nothing writable."""
        self._memory.write(page + _FILE_NAME_OFFSET, _FILE_NAME)
        descriptor = thread.syscall(Syscall.MEMFD_CREATE, page + _FILE_NAME_OFFSET, _MFD_CLOEXEC)
        # The program may count on its next number, above all if that is a standard stream's.
        try:
            return thread.syscall(
                Syscall.FCNTL, descriptor, fcntl.F_DUPFD_CLOEXEC, self._spare_descriptor
            )
        finally:
            thread.syscall(Syscall.CLOSE, descriptor)

    def _path_within(self, descriptor: int, file: BinaryIO) -> str:
        """Not through /proc/self: a debugger would later open its own descriptor, and hang."""
        for own_pid in reversed(self._own_pids):
            path = f"/proc/{own_pid}/fd/{descriptor}"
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
    """Within its present table. To make that grow would hold the thread up for milliseconds."""
    size = int(proc.status(pid)["FDSize"])
    numbers = range(
        _FIRST_FREE_DESCRIPTOR, min(size, proc.soft_limit(pid, "Max open files") or size)
    )
    return max(set(numbers) - proc.descriptors(pid).keys(), default=_FIRST_FREE_DESCRIPTOR)


def is_being_loaded(pid: int, memory_map: MemoryMap) -> bool:
    """Whether an earlier injector has left a library that the loader has not got to yet."""
    name = f"/memfd:{_FILE_NAME[:-1].decode()}"
    given = sum(link.startswith(name) for link in proc.descriptors(pid).values())
    return given > sum(each.path == name and each.is_executable for each in memory_map)
