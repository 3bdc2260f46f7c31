"""Registers, signal frames, system calls and machine code of x86-64."""

from liveprof.attach.arch.x86_64.machine_code import SIGRETURN_CODES, continuation_code
from liveprof.attach.arch.x86_64.registers import (
    Registers,
    read_vector_state,
    unusual_state,
    write_vector_state,
)
from liveprof.attach.arch.x86_64.signal_frame import build_signal_frame
from liveprof.attach.arch.x86_64.syscall_numbers import NEEDED_BY_THE_SHIM, Syscall

__all__ = [
    "AUDIT_ARCH",
    "CAN_MEND_UNSEEN_CALLS",
    "DESCRIPTION",
    "ELF_MACHINE",
    "NEEDED_BY_THE_SHIM",
    "SIGRETURN_CODES",
    "Registers",
    "Syscall",
    "build_signal_frame",
    "continuation_code",
    "has_shadow_stack",
    "read_vector_state",
    "sight",
    "unusual_state",
    "write_vector_state",
]

DESCRIPTION = "64-bit x86"
ELF_MACHINE = 62
AUDIT_ARCH = 0xC000003E
CAN_MEND_UNSEEN_CALLS = True


def sight(tid: int) -> object:
    """Here, the registers of a stopped thread tell all about its call."""
    return None


def has_shadow_stack(status: dict[str, str]) -> bool:
    """Takes a thread's `/proc/PID/status`."""
    return "shstk" in status.get("x86_Thread_features", "")
