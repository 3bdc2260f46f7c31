"""Reports its system calls, and those of the threads that start later, to whoever listens."""

import ctypes
import platform
import struct

import torch
from commands import serve

READ, SECCOMP = {"x86_64": (0, 317), "aarch64": (63, 277)}[platform.machine()]
WRITE = READ + 1
NO_NEW_PRIVILEGES, SET_FILTER, NEW_LISTENER = 38, 1, 8
ALLOW, REPORT = 0x7FFF0000, 0x7FC00000
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06


def report_calls():
    """Returns the listener. Reads and writes just pass, so that it can answer with that."""
    steps = [
        (LOAD, 0, 0, 0),
        (JUMP_IF_EQUAL, 2, 0, READ),
        (JUMP_IF_EQUAL, 1, 0, WRITE),
        (RETURN, 0, 0, REPORT),
        (RETURN, 0, 0, ALLOW),
    ]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
    libc = ctypes.PyDLL(None)
    libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    header = struct.pack("HP", len(steps), ctypes.addressof(program))
    return libc.syscall(SECCOMP, SET_FILTER, NEW_LISTENER, header)


def work():
    torch.mm(torch.ones(300, 300), torch.ones(300, 300))


work()
serve(globals())
