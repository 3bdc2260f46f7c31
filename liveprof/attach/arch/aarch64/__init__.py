"""Registers, signal frames, system calls and machine code of aarch64."""

from liveprof.attach.arch.aarch64.machine_code import SIGRETURN_CODES, continuation_code
from liveprof.attach.arch.aarch64.registers import Registers
from liveprof.attach.arch.aarch64.sighting import sight
from liveprof.attach.arch.aarch64.signal_frame import build_signal_frame
from liveprof.attach.arch.aarch64.syscall_numbers import NEEDED_BY_THE_SHIM, Syscall
from liveprof.attach.arch.aarch64.vectors import (
    read_vector_state,
    unusual_state,
    write_vector_state,
)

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

DESCRIPTION = "64-bit Arm"
ELF_MACHINE = 183
AUDIT_ARCH = 0xC00000B7
CAN_MEND_UNSEEN_CALLS = False


def has_shadow_stack(status: dict[str, str]) -> bool:
    """Here that only shows once the thread has stopped. See `unusual_state`."""
    return False
