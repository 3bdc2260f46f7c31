"""The registers of a stopped x86-64 thread, behind names that every port has."""

import ctypes
import errno
from typing import cast

from liveprof.attach.arch import register_sets
from liveprof.attach.arch.register_sets import Ptrace
from liveprof.attach.refusal import RefusedError

_GETREGS, _SETREGS = 12, 13
_NOTE_XSTATE = 0x202
_MAX_XSTATE = 1 << 16

_CALL_ARGUMENTS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
_SYSCALL_ARGUMENTS = ("rdi", "rsi", "rdx", "r10", "r8", "r9")
_SYSCALL_INSTRUCTION_SIZE = 2
_NO_SYSCALL = -1
_ERESTARTNOHAND = 514
_DIRECTION_FLAG = 0x400
_CODE_SEGMENT_64 = 0x33


class Registers(ctypes.Structure):
    """The kernel's `struct user_regs_struct`. Methods return changed copies."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in (
            *("r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx"),
            *("rdx", "rsi", "rdi", "orig_rax", "rip", "cs", "eflags", "rsp", "ss"),
            *("fs_base", "gs_base", "ds", "es", "fs", "gs"),
        )
    )

    # This kernel only decides how to restart a call once the thread goes on, from these registers.
    is_rewound = may_hide_restart = False

    @classmethod
    def read(cls, ptrace: Ptrace, tid: int, seen: object) -> "Registers":
        registers = cls()
        ptrace(_GETREGS, 0, ctypes.byref(registers))
        return registers

    def write(self, ptrace: Ptrace) -> None:
        ptrace(_SETREGS, 0, ctypes.byref(self))

    @property
    def instruction_pointer(self) -> int:
        return cast(int, self.rip)

    @property
    def stack_pointer(self) -> int:
        return cast(int, self.rsp)

    @property
    def is_in_syscall(self) -> bool:
        return self.syscall_number >= 0

    @property
    def is_entering_signal_handler(self) -> bool:
        """Whether a signal has cut a system call short, and its handler has not yet begun."""
        # The `syscall` instruction leaves its return address in rcx.
        return self.is_in_syscall and bool(self.rip != self.rcx)

    @property
    def syscall_number(self) -> int:
        return cast(int, self.orig_rax)

    @property
    def syscall_arguments(self) -> tuple[int, ...]:
        """As they were when the call began, also after it has returned."""
        return tuple(getattr(self, name) for name in _SYSCALL_ARGUMENTS)

    @property
    def result(self) -> int:
        """The result of the system call, which is a negated error number on failure."""
        return cast(int, self.rax)

    def restarting_syscall(self) -> "Registers":
        """Makes a call that has failed again, unless a signal's handler runs first."""
        return self._changed(rax=-_ERESTARTNOHAND)

    def repeating_syscall(self) -> "Registers":
        return self._changed(rax=self.orig_rax, rip=self.rip - _SYSCALL_INSTRUCTION_SIZE)

    def continuing_syscall(
        self, code: int, second: int, third: int, signal_frame: int
    ) -> "Registers":
        """Runs the `continuation_code` at `code`, with a new second and third argument.

        `signal_frame` is the address of a frame with these registers, in case that code needs it.
        """
        return self._changed(
            rip=code, rax=self.orig_rax, orig_rax=_NO_SYSCALL, rsi=second, rdx=third
        )

    def calling(
        self, function: int, arguments: tuple[int, ...], signal_frame: int, sigreturn: int
    ) -> "Registers":
        """Calls a function with up to 6 arguments. It returns into the frame at that address."""
        return self._changed(
            rip=function,
            rsp=signal_frame,
            rax=0,
            # Otherwise the kernel would restart the interrupted system call, by moving rip back.
            orig_rax=_NO_SYSCALL,
            eflags=self.eflags & ~_DIRECTION_FLAG,
            **dict(zip(_CALL_ARGUMENTS, arguments, strict=False)),
        )

    def _changed(self, **values: int) -> "Registers":
        copy = Registers.from_buffer_copy(self)
        for name, value in values.items():
            setattr(copy, name, value)
        return copy


def read_vector_state(ptrace: Ptrace) -> bytes:
    """The floating-point, vector and matrix registers, in XSAVE's format."""
    try:
        return register_sets.read(ptrace, _NOTE_XSTATE, _MAX_XSTATE)
    except OSError as error:
        if error.errno != errno.ENODEV:
            raise
        raise RefusedError(
            "This processor has no XSAVE, as in some virtual machines, so a thread's registers "
            "cannot be saved. Start the program with `liveprof run --idle -- COMMAND`."
        ) from None


def write_vector_state(ptrace: Ptrace, state: bytes) -> None:
    register_sets.write(ptrace, _NOTE_XSTATE, state)


def unusual_state(ptrace: Ptrace) -> str | None:
    return None if Registers.read(ptrace, 0, None).cs == _CODE_SEGMENT_64 else "running 32-bit code"
