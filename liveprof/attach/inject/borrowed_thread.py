"""Calls functions in a stopped thread of the target, then puts the thread back as it was."""

import os
from collections.abc import Callable
from types import TracebackType

from liveprof.attach.arch.x86_64 import signal_frame
from liveprof.attach.arch.x86_64.ptrace import SETXID_SIGNAL, Registers, Tracee
from liveprof.attach.arch.x86_64.syscalls import Syscall
from liveprof.attach.inject.libc import Libc
from liveprof.attach.refusal import RefusedError
from liveprof.linux.memory import Memory

_ARGUMENT_REGISTERS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
_DIRECTION_FLAG = 0x400
_ALL_SIGNALS = 2**64 - 1
# A thread in setgid() waits for all others to take that signal, and pthread_create() waits for it.
_BLOCKED_IN_CALLS = _ALL_SIGNALS - (1 << SETXID_SIGNAL - 1)
_NO_SYSCALL = -1
_MAX_ERRNO = 4095


class BorrowedThread:
    def __init__(self, tracee: Tracee, memory: Memory, libc: Libc) -> None:
        self._tracee = tracee
        self._libc = libc
        self._registers = tracee.registers
        self._xstate = tracee.xstate
        self._signal_mask = tracee.signal_mask
        self._frame = signal_frame.build(
            self._registers, self._xstate, self._signal_mask, libc.sigreturn
        )
        memory.write(*self._frame)

    def __enter__(self) -> "BorrowedThread":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        # Stuck inside a call, it may hold a lock. Let it finish; the signal frame will restore it.
        if isinstance(error, TimeoutError | ProcessLookupError):
            return
        if (
            self._tracee.is_stopped
        ):  # Or a handler could begin, which the steps below would cut off.
            self._tracee.signal_mask = _ALL_SIGNALS
        self._tracee.stop()
        self._tracee.signal_mask = self._signal_mask
        self._tracee.xstate = self._xstate
        # Last, because this disarms the signal frame.
        self._tracee.registers = self._registers

    def call(self, function: int, *arguments: int, until: Callable[[Registers], bool]) -> Registers:
        """Runs a function up to the end of the first system call that satisfies `until`."""
        self._tracee.registers = self._registers.changed(
            rip=function,
            rsp=self._frame.address,
            rax=0,
            # Or the kernel would restart the interrupted call, by moving rip back.
            orig_rax=_NO_SYSCALL,
            eflags=self._registers.eflags & ~_DIRECTION_FLAG,
            **dict(zip(_ARGUMENT_REGISTERS, arguments, strict=False)),
        )
        # Only now that the frame is armed: if we died before, nothing would unblock them.
        self._tracee.signal_mask = _BLOCKED_IN_CALLS
        while not until(registers := self._tracee.finish_syscall()):
            pass
        return registers

    def syscall(self, number: Syscall, *arguments: int) -> int:
        """Takes the result straight from the kernel, before libc could put a failure in errno."""
        if number == Syscall.MMAP:  # Its six arguments are one too many for syscall()'s registers.
            function = self._libc.mmap
        else:
            function, arguments = self._libc.syscall, (number, *arguments)
        result: int = self.call(function, *arguments, until=lambda now: now.orig_rax == number).rax
        if -_MAX_ERRNO <= result < 0:
            raise call_failure(number.name.lower(), -result)
        return result


def call_failure(name: str, error_number: int) -> RefusedError:
    return RefusedError(
        f"Calling {name} in it failed ({os.strerror(error_number)}). A resource limit or a "
        "security profile forbids that."
    )
