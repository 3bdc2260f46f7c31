"""Calls functions in a stopped thread of the target, then puts the thread back as it was."""

import os
from collections.abc import Callable
from types import TracebackType

from liveprof.attach import arch
from liveprof.attach.arch import Registers, Syscall
from liveprof.attach.inject import syscalls
from liveprof.attach.inject.libc import Libc
from liveprof.attach.inject.ptrace import SETXID_SIGNAL, Tracee
from liveprof.attach.refusal import RefusedError
from liveprof.linux import proc
from liveprof.linux.memory import Memory

_ALL_SIGNALS = 2**64 - 1
# A thread in setgid() waits for all others to take this signal, and holds up pthread_create().
_BLOCKED_IN_CALLS = _ALL_SIGNALS - (1 << SETXID_SIGNAL - 1)
_MAX_ERRNO = 4095


class BorrowedThread:
    def __init__(self, tracee: Tracee, memory: Memory, libc: Libc) -> None:
        self._tracee = tracee
        self._libc = libc
        self._registers = tracee.registers
        self._vector_state = tracee.vector_state
        self._signal_mask = tracee.signal_mask
        resumed = syscalls.rewound(tracee.before_restart or self._registers)
        self.frame = arch.build_signal_frame(
            resumed, self._vector_state, self._signal_mask, libc.sigreturn
        )
        memory.write(*self.frame)

    def __enter__(self) -> "BorrowedThread":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        # A thread that is stuck in a call may hold a lock, so it is left to finish. The signal
        # frame will then restore it.
        if isinstance(error, TimeoutError | ProcessLookupError):
            return
        # Signals are blocked first, because the steps below would cut a handler off.
        if self._tracee.is_stopped:
            self._tracee.signal_mask = _ALL_SIGNALS
        self._tracee.stop()
        self._tracee.vector_state = self._vector_state
        if self._registers.is_rewound and self._has_signal_waiting():
            # The signal is to interrupt the thread's call, so it must find the thread inside.
            self._tracee.registers = self._registers
            self._tracee.run_to_syscall_stop()
            self._tracee.signal_mask = self._signal_mask
        else:
            self._tracee.signal_mask = self._signal_mask
            # This comes last, because it disarms the signal frame.
            self._tracee.registers = self._registers

    def _has_signal_waiting(self) -> bool:
        status = proc.status(self._tracee.tid)
        return bool((int(status["SigPnd"], 16) | int(status["ShdPnd"], 16)) & ~self._signal_mask)

    def write_code(self, address: int, code: bytes) -> None:
        """A kernel may only let us write to a read-only page through the thread that we trace."""
        with Memory(self._tracee.tid, writable=True) as memory:
            memory.write(address, code)

    def call(self, function: int, *arguments: int, until: Callable[[Registers], bool]) -> Registers:
        """Runs a function up to the end of the first system call that satisfies `until`."""
        self._tracee.registers = self._registers.calling(
            function, arguments, self.frame.address, self._libc.sigreturn
        )
        # Signals are blocked only once the frame is armed, which unblocks them if we die.
        self._tracee.signal_mask = _BLOCKED_IN_CALLS
        while not until(registers := self._tracee.finish_syscall()):
            pass
        return registers

    def syscall(self, number: Syscall, *arguments: int) -> int:
        """Takes the result straight from the kernel, before libc could put a failure in errno."""
        if number == Syscall.MMAP:  # With its number, it has too many arguments for the registers.
            function = self._libc.mmap
        else:
            function, arguments = self._libc.syscall, (number, *arguments)
        result = self.call(
            function, *arguments, until=lambda now: now.syscall_number == number
        ).result
        if -_MAX_ERRNO <= result < 0:
            raise call_failure(number.name.lower(), -result)
        return result


def call_failure(name: str, error_number: int) -> RefusedError:
    return RefusedError(
        f"Calling {name} in it failed ({os.strerror(error_number)}). A resource limit or a "
        "security profile forbids that."
    )
