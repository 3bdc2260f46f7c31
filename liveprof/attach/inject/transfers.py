"""Finishes a write, or a receive with MSG_WAITALL, that our stop has cut short.

We never stop a thread that is seen in one, but a running thread can enter one at the last moment.
It is then sent through a few instructions that move the rest, and add the two counts.
"""

import mmap
import os
import socket
import stat
import struct
from collections.abc import Iterator
from typing import NamedTuple

from liveprof.attach import arch
from liveprof.attach.arch import Registers, Syscall
from liveprof.attach.inject.borrowed_thread import BorrowedThread
from liveprof.attach.inject.libc import Libc
from liveprof.attach.inject.ptrace import Tracee
from liveprof.linux import proc
from liveprof.linux.memory import Memory

_WRITES = (Syscall.WRITE, Syscall.WRITEV, Syscall.SENDTO, Syscall.SENDMSG)
_IOVEC = struct.Struct("<QQ")
_MSGHDR = struct.Struct("<16xQQQ16x")  # Its buffers, their count, and its control buffer.


class Buffer(NamedTuple):
    address: int
    size: int


def rest_of(tid: int, registers: Registers, memory: Memory) -> list[Buffer]:
    """The data that the call which just returned has not moved. Empty unless it was cut short."""
    number, arguments, moved = (
        registers.syscall_number,
        registers.syscall_arguments,
        registers.result,
    )
    if moved <= 0 or not (number in _WRITES or _is_whole_receive(number, arguments, memory)):
        return []
    if not _is_stream(tid, arguments[0] & 0xFFFFFFFF):
        return []
    return list(_without_first(moved, _buffers_of(number, arguments, memory)))


def finish(tracee: Tracee, rest: list[Buffer], memory: Memory, libc: Libc) -> None:
    cut = tracee.registers
    with BorrowedThread(tracee, memory, libc) as thread:
        code = _map(thread, mmap.PAGESIZE, mmap.PROT_EXEC)
        header = _map(thread, _MSGHDR.size + len(rest) * _IOVEC.size, mmap.PROT_WRITE)
        thread.write_code(code, arch.continuation_code(cut))
    vector = header + _MSGHDR.size
    # Any control message has gone with the first part, so this header has none.
    memory.write(header, _MSGHDR.pack(vector, len(rest), 0))
    memory.write(vector, b"".join(_IOVEC.pack(*each) for each in rest))
    match cut.syscall_number:
        case Syscall.SENDMSG | Syscall.RECVMSG:
            second, third = header, cut.syscall_arguments[2]
        case Syscall.WRITEV:
            second, third = vector, len(rest)
        case _:
            second, third = rest[0]
    tracee.registers = cut.continuing_syscall(code, second, third, thread.frame.address)


def _map(thread: BorrowedThread, size: int, protection: int) -> int:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    return thread.syscall(Syscall.MMAP, 0, size, mmap.PROT_READ | protection, flags, -1, 0)


def _is_whole_receive(number: int, arguments: tuple[int, ...], memory: Memory) -> bool:
    if number == Syscall.RECVFROM:
        flags = arguments[3]
    elif number == Syscall.RECVMSG:
        # A control message ends a receive early anyway, and a second call could drop one.
        *_, control = _MSGHDR.unpack(memory.read(arguments[1], _MSGHDR.size))
        flags = 0 if control else arguments[2]
    else:
        return False
    return bool(flags & (socket.MSG_WAITALL | socket.MSG_PEEK) == socket.MSG_WAITALL)


def _is_stream(tid: int, descriptor: int) -> bool:
    """A stop cuts only streams. On others, a second call could join datagrams or raise SIGXFSZ."""
    path = proc.path(tid, f"fd/{descriptor}")
    try:
        status = os.stat(path)
        if not stat.S_ISSOCK(status.st_mode):
            return not stat.S_ISREG(status.st_mode)
        if not (protocol := os.getxattr(path, "system.sockprotoname")).startswith(b"UNIX"):
            return b"TCP" in protocol
        rows = (line.split() for line in proc.read(tid, "net/unix").split("\n"))
    except OSError:  # Another thread has closed it.
        return False
    # The columns are its type, its state and its inode.
    wanted = [f"{socket.SOCK_STREAM:04X}", str(status.st_ino)]
    return any(row[4:7:2] == wanted for row in rows)


def _buffers_of(number: int, arguments: tuple[int, ...], memory: Memory) -> list[Buffer]:
    match number:
        case Syscall.SENDMSG | Syscall.RECVMSG:
            vector, count, _ = _MSGHDR.unpack(memory.read(arguments[1], _MSGHDR.size))
        case Syscall.WRITEV:
            vector, count = arguments[1], arguments[2] & 0xFFFFFFFF
        case _:
            return [Buffer(arguments[1], arguments[2])]
    return list(map(Buffer._make, _IOVEC.iter_unpack(memory.read(vector, count * _IOVEC.size))))


def _without_first(moved: int, buffers: list[Buffer]) -> Iterator[Buffer]:
    for address, size in buffers:
        if moved < size:
            yield Buffer(address + moved, size - moved)
        moved = max(moved - size, 0)
