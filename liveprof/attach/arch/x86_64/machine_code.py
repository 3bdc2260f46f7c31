"""The x86-64 instructions that the injector looks for or writes."""

import struct

from liveprof.attach.arch.x86_64.registers import Registers

# The ways in which a libc calls `rt_sigreturn`.
SIGRETURN_CODES: tuple[bytes, ...] = (
    bytes.fromhex("48c7c00f000000 0f05"),  # mov rax, 15; syscall
    bytes.fromhex("b80f000000 0f05"),  # mov eax, 15; syscall
)


def continuation_code(cut: Registers) -> bytes:
    """Makes a system call again, for the data that it had not moved when our stop cut it short.

    The code then returns to the program as one call would have: with the sum of the two counts, and
    with the original arguments in their registers.
    """
    instructions = (
        b"\x0f\x05",  # syscall
        b"\x48\x85\xc0\x79\x02\x31\xc0",  # An error counts as 0 bytes moved.
        b"\x48\x05" + struct.pack("<i", cut.rax),  # add rax, the first count
        b"\x48\xbe" + struct.pack("<q", cut.rsi),  # mov rsi, its original value
        b"\x48\xba" + struct.pack("<q", cut.rdx),  # mov rdx, its original value
        b"\xff\x25\0\0\0\0" + struct.pack("<q", cut.rip),  # jmp to where the call returns
    )
    return b"".join(instructions)
