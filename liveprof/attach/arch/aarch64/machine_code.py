"""The aarch64 instructions that the injector looks for or writes."""

import struct

from liveprof.attach.arch.aarch64.registers import SVC, Registers
from liveprof.attach.arch.aarch64.signal_frame import X0_OFFSET

_SIGRETURN = struct.pack("<I", 0xD2801168) + SVC  # mov x8, 139; svc 0
SIGRETURN_CODES = (_SIGRETURN,)


def continuation_code(cut: Registers) -> bytes:
    """Makes a system call again, for the data that it had not moved when our stop cut it short.

    The code then returns to the program as one call would have, with the sum of the two counts. A
    jump would need a free register, so it returns through the signal frame on its stack.
    """
    instructions = (
        0xB6F80040,  # tbz x0, 63, past the next one
        0xD2800000,  # mov x0, 0: an error counts as 0 bytes moved.
        0x580000A1,  # ldr x1, the first count
        0x8B010000,  # add x0, x0, x1
        0xF90003E0 | X0_OFFSET // 8 << 10,  # str x0, its place in the frame
    )
    return SVC + struct.pack("<5I", *instructions) + _SIGRETURN + struct.pack("<q", cut.result)
