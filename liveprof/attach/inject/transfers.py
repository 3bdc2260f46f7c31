"""Finishes a write or a whole receive that our stop has cut short.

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

from liveprof.attach.arch.x86_64.ptrace import Registers, Tracee
from liveprof.attach.arch.x86_64.syscalls import Syscall
from liveprof.attach.inject.borrowed_thread import BorrowedThread
from liveprof.attach.inject.libc import Libc
from liveprof.linux import proc
from liveprof.linux.memory import Memory

_NO_SYSCALL = -1
_WRITES = (Syscall.WRITE, Syscall.WRITEV, Syscall.SENDTO, Syscall.SENDMSG)
_IOVEC = struct.Struct("<QQ")
_MSGHDR = struct.Struct("<16xQQQ16x")  # Its buffers, their count, and its control buffer.


class Buffer(NamedTuple):
    address: int
    size: int


def rest_of(tid: int, registers: Registers, memory: Memory) -> list[Buffer]:
    """What the call that has just returned had still to move. Nothing, if it was not cut short."""
    is_transfer = registers.orig_rax in _WRITES or _is_whole_receive(registers, memory)
    if not (is_transfer and registers.rax > 0 and _is_stream(tid, registers.rdi & 0xFFFFFFFF)):
        return []
    return list(_without_first(registers.rax, _buffers_of(registers, memory)))


def finish(tracee: Tracee, rest: list[Buffer], memory: Memory, libc: Libc) -> None:
    cut = tracee.registers
    with BorrowedThread(tracee, memory, libc) as thread:
        code = _map(thread, mmap.PAGESIZE, mmap.PROT_EXEC)
        header = _map(thread, _MSGHDR.size + len(rest) * _IOVEC.size, mmap.PROT_WRITE)
    vector = header + _MSGHDR.size
    # Any control message has gone with the first part, so this header has none.
    memory.write(header, _MSGHDR.pack(vector, len(rest), 0))
    memory.write(vector, b"".join(_IOVEC.pack(*each) for each in rest))
    instructions = (
        b"\x0f\x05",  # syscall
        b"\x48\x85\xc0\x79\x02\x31\xc0",  # An error counts as nothing moved.
        b"\x48\x05" + struct.pack("<i", cut.rax),  # add rax, the first count
        b"\x48\xbe" + struct.pack("<q", cut.rsi),  # mov rsi, as it was
        b"\x48\xba" + struct.pack("<q", cut.rdx),  # mov rdx, as it was
        b"\xff\x25\0\0\0\0" + struct.pack("<q", cut.rip),  # jmp to where the call returns
    )
    memory.write(code, b"".join(instructions))
    match cut.orig_rax:
        case Syscall.SENDMSG | Syscall.RECVMSG:
            rsi, rdx = header, cut.rdx
        case Syscall.WRITEV:
            rsi, rdx = vector, len(rest)
        case _:
            rsi, rdx = rest[0]
    tracee.registers = cut.changed(
        rip=code, rax=cut.orig_rax, orig_rax=_NO_SYSCALL, rsi=rsi, rdx=rdx
    )


def _map(thread: BorrowedThread, size: int, protection: int) -> int:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    return thread.syscall(Syscall.MMAP, 0, size, mmap.PROT_READ | protection, flags, -1, 0)


def _is_whole_receive(registers: Registers, memory: Memory) -> bool:
    if registers.orig_rax == Syscall.RECVFROM:
        flags = registers.r10
    elif registers.orig_rax == Syscall.RECVMSG and registers.rax > 0:
        # A control message ends a receive early anyway, and a second call could drop one.
        *_, control = _MSGHDR.unpack(memory.read(registers.rsi, _MSGHDR.size))
        flags = 0 if control else registers.rdx
    else:
        return False
    return bool(flags & (socket.MSG_WAITALL | socket.MSG_PEEK) == socket.MSG_WAITALL)


def _is_stream(tid: int, descriptor: int) -> bool:
    """Nothing else is cut by a stop. A second call could join datagrams, or raise SIGXFSZ."""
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


def _buffers_of(registers: Registers, memory: Memory) -> list[Buffer]:
    match registers.orig_rax:
        case Syscall.SENDMSG | Syscall.RECVMSG:
            vector, count, _ = _MSGHDR.unpack(memory.read(registers.rsi, _MSGHDR.size))
        case Syscall.WRITEV:
            vector, count = registers.rsi, registers.rdx & 0xFFFFFFFF
        case _:
            return [Buffer(registers.rsi, registers.rdx)]
    return list(map(Buffer._make, _IOVEC.iter_unpack(memory.read(vector, count * _IOVEC.size))))


def _without_first(moved: int, buffers: list[Buffer]) -> Iterator[Buffer]:
    for address, size in buffers:
        if moved < size:
            yield Buffer(address + moved, size - moved)
        moved = max(moved - size, 0)
