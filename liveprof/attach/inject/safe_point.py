"""Decides which thread to borrow, and whether it has stopped somewhere safe."""

import contextlib
import random
import time
from collections.abc import Callable, Collection, Iterator

from liveprof.attach import arch
from liveprof.attach.arch import Registers
from liveprof.attach.checks import seccomp
from liveprof.attach.inject import syscalls, waits
from liveprof.attach.inject.libc import Libc
from liveprof.attach.inject.waits import Effect
from liveprof.linux import proc
from liveprof.linux.maps import MemoryMap

STACK_NEEDED = 64 << 10
# A wait that began under 3 ms ago may be restarted. A busy machine would delay the thread as much.
FRESH_WAIT_SECONDS = 0.003
OBSERVATION_SECONDS = 0.03
# Starting a thread calls malloc, and glibc reserves 64 MiB for each thread that does so for the
# first time. So at first we only take threads that are sure to have called malloc before.
PREFER_ALLOCATING_SECONDS = 0.3
_SIGNAL_FRAME_ROOM = 16 << 10


class ThreadPicker:
    """Watches the threads, for those that a stop would not disturb.

    `retries_itself` says whether a thread retries after EINTR, and keeps its original deadline.
    `python_tids` are the ids of Python's threads in their own PID namespace.
    """

    def __init__(
        self, pid: int, retries_itself: Callable[[int], bool], python_tids: Collection[int]
    ) -> None:
        self._pid = pid
        self._retries_itself = retries_itself
        self._python_tids = python_tids
        self._allocating = {pid}
        self._started = time.monotonic()
        self._unsafe_while_running: set[int] = set()
        self._last_switches: dict[int, tuple[str, float]] = {}
        self._filters: dict[int, int] = {}

    def candidates(self) -> Iterator[int]:
        """Goes through the threads once, idle ones first, and checks each as it yields it."""
        tids = self._most_filtered()
        if time.monotonic() - self._started < PREFER_ALLOCATING_SECONDS:
            tids = [tid for tid in tids if tid in self._allocating]
        random.shuffle(tids)
        for may_be_running in (False, True):
            for tid in tids:
                with contextlib.suppress(*proc.GONE):
                    if self._may_stop(tid, may_be_running=may_be_running):
                        yield tid

    def _most_filtered(self) -> list[int]:
        """The hooks run on every thread, so it is the strictest filters that must be checked."""
        tids = proc.tids(self._pid)
        for tid in set(tids) - self._filters.keys():
            with contextlib.suppress(*proc.GONE):
                status = proc.status(self._pid, tid)
                self._filters[tid] = seccomp.filter_count(status)
                if proc.namespace_ids(status)[-1] in self._python_tids:
                    self._allocating.add(tid)
        most = max(self._filters.values(), default=0)
        return [tid for tid in tids if self._filters.get(tid) == most]

    def _may_stop(self, tid: int, *, may_be_running: bool) -> bool:
        call = waits.current_call(self._pid, tid)
        if call is None:
            # A running thread may be about to make any call, so we first observe it for a while.
            is_known = time.monotonic() - self._started > OBSERVATION_SECONDS
            return may_be_running and is_known and tid not in self._unsafe_while_running
        effect = waits.effect_of_stop(self._pid, call)
        is_beyond_mending = (
            syscalls.is_broken_by_stop(call.number) and not arch.CAN_MEND_UNSEEN_CALLS
        )
        if is_beyond_mending or (effect is Effect.UNSAFE and syscalls.moves_data(call.number)):
            self._unsafe_while_running.add(tid)
        if effect is Effect.RESTARTS_TIMEOUT:
            return self._retries_itself(tid) or self._has_just_begun_to_wait(tid)
        return effect is Effect.NONE and not may_be_running

    def _has_just_begun_to_wait(self, tid: int) -> bool:
        now = time.monotonic()
        switches = proc.status(self._pid, tid)["voluntary_ctxt_switches"]
        before, then = self._last_switches.get(tid, (switches, now))
        self._last_switches[tid] = switches, now
        return switches != before and time.monotonic() - then < FRESH_WAIT_SECONDS


def hazard(
    registers: Registers, memory_map: MemoryMap, libc: Libc, stack_limit: int | None
) -> str | None:
    """Why pthread_create must not be called from here, if there is a reason."""
    code = memory_map.at(registers.instruction_pointer)
    if code is None:
        return "in code that had only just been loaded"
    if code.path in libc.allocators:
        return "inside the memory allocator"
    if registers.is_in_syscall:
        if registers.is_entering_signal_handler:
            return "at the start of a signal handler"
        is_idle = syscalls.is_idle(registers.syscall_number, registers.syscall_arguments)
        if not is_idle or syscalls.may_be_changing_ids(registers):
            return "in a system call that may be made under a lock"
    elif code.path in libc.locking_code:
        return "inside the C library"
    if not _has_stack(registers.stack_pointer, memory_map, stack_limit):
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
