"""The registers of a stopped x86-64 thread, behind names that every port has."""

import ctypes
from collections.abc import Callable
from typing import cast

Ptrace = Callable[[int, int, object], int]  # Makes a request, with its address and its data.

_GETREGS, _SETREGS, _GETREGSET, _SETREGSET = 12, 13, 0x4204, 0x4205
_NOTE_XSTATE = 0x202
_MAX_XSTATE = 1 << 16

_CALL_ARGUMENTS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
_SYSCALL_ARGUMENTS = ("rdi", "rsi", "rdx", "r10", "r8", "r9")
_SYSCALL_INSTRUCTION_SIZE = 2
_NO_SYSCALL = -1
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

    @classmethod
    def read(cls, ptrace: Ptrace) -> "Registers":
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
    def is_in_native_mode(self) -> bool:
        """False while the thread runs 32-bit code."""
        return bool(self.cs == _CODE_SEGMENT_64)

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

    def with_result(self, result: int) -> "Registers":
        return self._changed(rax=result)

    def repeating_syscall(self) -> "Registers":
        return self._changed(rax=self.orig_rax, rip=self.rip - _SYSCALL_INSTRUCTION_SIZE)

    def continuing_syscall(self, code: int, second: int, third: int) -> "Registers":
        """Runs the `continuation_code` at `code`, with a new second and third argument."""
        return self._changed(
            rip=code, rax=self.orig_rax, orig_rax=_NO_SYSCALL, rsi=second, rdx=third
        )

    def calling(self, function: int, arguments: tuple[int, ...], signal_frame: int) -> "Registers":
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
    buffer = ctypes.create_string_buffer(_MAX_XSTATE)
    iovec = (ctypes.c_uint64 * 2)(ctypes.addressof(buffer), len(buffer))
    ptrace(_GETREGSET, _NOTE_XSTATE, iovec)
    return buffer.raw[: iovec[1]]


def write_vector_state(ptrace: Ptrace, state: bytes) -> None:
    buffer = ctypes.create_string_buffer(state, len(state))
    ptrace(_SETREGSET, _NOTE_XSTATE, (ctypes.c_uint64 * 2)(ctypes.addressof(buffer), len(state)))
