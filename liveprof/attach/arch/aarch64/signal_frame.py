"""Builds the frame that the kernel pushes for a signal handler, as a dead man's switch.

Each function that we call in a borrowed thread returns into `rt_sigreturn` on top of this frame.
So if the injector dies at any point, the thread puts back its own registers and signal mask.
"""

import struct
from typing import NamedTuple

from liveprof.attach.arch.aarch64.registers import WORDS, Registers
from liveprof.attach.arch.aarch64.vectors import vectors_in

# The siginfo and the start of the ucontext, with the flags of its alternate stack and its mask.
_OPENING = struct.Struct("<152xI12xQ136x")
X0_OFFSET = _OPENING.size
# These flags are invalid, so the kernel ignores them and the thread keeps its alternate stack.
_KEEP_ALTERNATE_STACK = 0x77
_RECORDS_SIZE = 4096
_SIMD_MAGIC, _SVE_MAGIC = 0x46508001, 0x53564501


class SignalFrame(NamedTuple):
    address: int  # This is the stack pointer for a call.
    content: bytes


def build_signal_frame(
    registers: Registers, vector_state: bytes, signal_mask: int, sigreturn: int
) -> SignalFrame:
    """A frame below the thread's stack pointer. The link register leads to `sigreturn`."""
    vectors = vectors_in(vector_state)
    records = _record(_SIMD_MAGIC, vectors.controls + vectors.simd)
    if vectors.scalable:
        records += _record(_SVE_MAGIC, struct.pack("<H6x", vectors.length) + vectors.scalable)
    general = _OPENING.pack(_KEEP_ALTERNATE_STACK, signal_mask) + WORDS.pack(*registers.words)
    content = _padded(general) + records.ljust(_RECORDS_SIZE, b"\0")
    return SignalFrame((registers.stack_pointer - len(content)) & ~15, content)


def _record(magic: int, body: bytes) -> bytes:
    size = len(_padded(bytes(8) + body))
    return _padded(struct.pack("<II", magic, size) + body)


def _padded(content: bytes) -> bytes:
    return content + bytes(-len(content) % 16)
