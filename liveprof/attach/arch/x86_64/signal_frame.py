"""Builds the frame that the kernel pushes for a signal handler, as a dead man's switch.

Each function that we call in a borrowed thread returns into `rt_sigreturn` on top of this frame.
So if the injector dies at any point, the thread puts back its own registers and signal mask.
"""

import struct
from typing import NamedTuple

from liveprof.attach.arch.x86_64.registers import Registers

_RED_ZONE = 128  # These bytes below the stack pointer belong to the interrupted function.
_FRAME_SIZE = 512  # `struct rt_sigframe`, rounded up.
_GENERAL_REGISTERS = (
    *("r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"),
    *("rdi", "rsi", "rbp", "rbx", "rdx", "rax", "rcx", "rsp", "rip", "eflags"),
)
_CONTEXT_FLAGS = 0b111  # There is extended state, and the stack segment is to be restored.
# These flags are invalid, so the kernel ignores them and the thread keeps its alternate stack.
_KEEP_ALTERNATE_STACK = 0x77

_SOFTWARE_BYTES = 464  # Where ptrace leaves the feature mask, and a frame describes itself.
_FEATURES_IN_USE = 512
_START_MAGIC, _END_MAGIC = 0x46505853, 0x46505845
_TILE_DATA = 1 << 18
_TILE_DATA_OFFSET = 2816


class SignalFrame(NamedTuple):
    address: int  # It starts with the return address, so this is the stack pointer for a call.
    content: bytes


def build_signal_frame(
    registers: Registers, xstate: bytes, signal_mask: int, sigreturn: int
) -> SignalFrame:
    """A frame below the thread's stack pointer, from which `sigreturn` restores this state."""
    saved_xstate = _as_in_a_frame(xstate)
    xstate_address = (registers.rsp - _RED_ZONE - len(saved_xstate)) & ~63
    # At a function's entry the stack is 8 bytes past a multiple of 16.
    address = xstate_address - _FRAME_SIZE - 8
    frame = b"".join(
        (
            struct.pack("<QQ8x", sigreturn, _CONTEXT_FLAGS),
            struct.pack("<8xI4x8x", _KEEP_ALTERNATE_STACK),
            struct.pack("<18q", *(getattr(registers, name) for name in _GENERAL_REGISTERS)),
            struct.pack("<H4xH", registers.cs, registers.ss),
            struct.pack("<32xQ64x", xstate_address),
            struct.pack("<Q", signal_mask),
        )
    )
    return SignalFrame(address, frame.ljust(xstate_address - address, b"\0") + saved_xstate)


def _as_in_a_frame(xstate: bytes) -> bytes:
    (features,) = struct.unpack_from("<Q", xstate, _SOFTWARE_BYTES)
    (in_use,) = struct.unpack_from("<Q", xstate, _FEATURES_IN_USE)
    state = bytearray(xstate)
    if features & _TILE_DATA and not in_use & _TILE_DATA:
        # A thread that never used AMX has smaller frames. Given a larger one, the kernel would
        # restore only the SSE registers.
        features &= ~_TILE_DATA
        del state[_TILE_DATA_OFFSET:]
    end = struct.pack("<I", _END_MAGIC)
    description = (_START_MAGIC, len(state) + len(end), features, len(state))
    struct.pack_into("<IIQI", state, _SOFTWARE_BYTES, *description)
    return bytes(state) + end
