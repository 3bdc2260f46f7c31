"""Decides which thread to borrow, and whether it has stopped somewhere safe."""

import random

from liveprof.linux import proc
from liveprof.linux.maps import MemoryMap
from liveprof.target import syscalls
from liveprof.target.libc import Libc
from liveprof.target.ptrace import Registers

STACK_NEEDED = 64 << 10
_SIGNAL_FRAME_ROOM = 16 << 10
_USER_CODE_SEGMENT = 0x33
_NEVER = 3


def threads_by_preference(pid: int) -> list[int]:
    """Idle threads first, since nobody misses them; then running ones.

    No others are even stopped: that would cut a large `write` short.
    """
    tids = proc.tids(pid)
    random.shuffle(tids)
    reluctance = {tid: _reluctance(pid, tid) for tid in tids}
    return sorted((tid for tid in tids if reluctance[tid] != _NEVER), key=reluctance.__getitem__)


def _reluctance(pid: int, tid: int) -> int:
    try:
        words = proc.read(pid, "syscall", tid).split()
    except OSError:
        return 2
    if len(words) < 4:
        return 2
    number = int(words[0])
    if not syscalls.is_idle(number, int(words[2], 16), int(words[3], 16)):
        return _NEVER
    return 1 if syscalls.restarts_its_timeout(number) else 0


def objection(
    registers: Registers, memory_map: MemoryMap, libc: Libc, stack_limit: int | None
) -> str | None:
    """Why pthread_create must not be called from here, if there is a reason."""
    code = memory_map.at(registers.rip)
    if code is None or registers.cs != _USER_CODE_SEGMENT:
        return "in code that had only just been loaded"
    if code.path in libc.allocators:
        return "inside the memory allocator"
    if registers.orig_rax >= 0:
        if not syscalls.is_idle(registers.orig_rax, registers.rsi, registers.rdx):
            return "in a system call that may be made under a lock"
    elif code.path in libc.locking_code:
        return "inside the C library"
    if not _has_stack(registers.rsp, memory_map, stack_limit):
        return f"short of the {STACK_NEEDED >> 10} KiB of stack that it would need"
    return None


def _has_stack(stack_pointer: int, memory_map: MemoryMap, stack_limit: int | None) -> bool:
    stack = memory_map.at(stack_pointer)
    if stack is None or "w" not in stack.permissions or stack.path == "[heap]":
        return False
    mapped = stack_pointer - stack.start
    if stack.path != "[stack]":
        return mapped >= STACK_NEEDED
    # The main stack grows when the thread touches it, but not when we write to it.
    may_grow = stack_limit is None or stack.end - stack_pointer + STACK_NEEDED <= stack_limit
    return mapped >= STACK_NEEDED or (may_grow and mapped >= _SIGNAL_FRAME_ROOM)
