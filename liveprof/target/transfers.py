"""Finishes a write or a whole receive that our stop has cut short.

We never stop a thread that is seen in one, but a running thread can enter one at the last moment.
It is then sent through a few instructions that move the rest, and add the two counts.
"""

import mmap
import os
import socket
import struct

from liveprof.linux import proc
from liveprof.linux.memory import Memory
from liveprof.target.borrowed_thread import BorrowedThread
from liveprof.target.libc import Libc
from liveprof.target.ptrace import Registers, Tracee
from liveprof.target.syscalls import Syscall

_NO_SYSCALL = -1


def is_cut_short(tid: int, registers: Registers) -> bool:
    """A write to a file is never cut. If one is short, more could raise SIGXFSZ."""
    is_whole_receive = registers.orig_rax == Syscall.RECVFROM and (
        registers.r10 & (socket.MSG_WAITALL | socket.MSG_PEEK) == socket.MSG_WAITALL
    )
    is_transfer = is_whole_receive or registers.orig_rax in (Syscall.WRITE, Syscall.SENDTO)
    if not (is_transfer and 0 < registers.rax < registers.rdx):
        return False
    return not os.path.isfile(proc.path(tid, f"fd/{registers.rdi & 0xFFFFFFFF}"))


def finish(tracee: Tracee, memory: Memory, libc: Libc) -> None:
    cut = tracee.registers
    with BorrowedThread(tracee, memory, libc) as thread:
        protection, flags = mmap.PROT_READ | mmap.PROT_EXEC, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        page = thread.syscall(Syscall.MMAP, 0, mmap.PAGESIZE, protection, flags, -1, 0)
    instructions = (
        b"\x0f\x05",  # syscall
        b"\x48\x85\xc0\x79\x02\x31\xc0",  # An error counts as nothing moved.
        b"\x48\x05" + struct.pack("<i", cut.rax),  # add rax, the first count
        b"\x48\xbe" + struct.pack("<q", cut.rsi),  # mov rsi, the whole buffer
        b"\x48\xba" + struct.pack("<q", cut.rdx),  # mov rdx, the whole length
        b"\xff\x25\0\0\0\0" + struct.pack("<q", cut.rip),  # jmp to where the call returns
    )
    memory.write(page, b"".join(instructions))
    rest = {"rsi": cut.rsi + cut.rax, "rdx": cut.rdx - cut.rax}
    tracee.registers = cut.changed(rip=page, rax=cut.orig_rax, orig_rax=_NO_SYSCALL, **rest)
