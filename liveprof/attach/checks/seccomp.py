"""Works out whether a seccomp filter would kill the target for the shim's system calls."""

import operator
import os
import struct
from collections.abc import Callable

from liveprof.attach.arch import AUDIT_ARCH, NEEDED_BY_THE_SHIM, Syscall
from liveprof.attach.refusal import RefusedError
from liveprof.linux import proc

_MODE_STRICT, _MODE_FILTER = "1", "2"
_ACTION_MASK = 0xFFFF0000
_KILL_THREAD, _KILL_PROCESS, _TRAP = 0x00000000, 0x80000000, 0x00030000

_MAP_SHARED = 1
_THREAD_CLONE_FLAGS = 0x3D0F00
_LIKELY_ARGUMENTS: dict[int, list[tuple[int, ...]]] = {
    Syscall.MMAP: [
        *((0, 4096, protection, 0x22) for protection in (0, 1, 3, 5)),
        (0, 4096, 3, _MAP_SHARED),
    ],
    Syscall.MPROTECT: [(0, 4096, protection) for protection in (1, 3)],
    Syscall.MADVISE: [(0, 4096, advice) for advice in (4, 9, 15, 18)],
    Syscall.CLONE: [(_THREAD_CLONE_FLAGS,)],
    Syscall.SOCKET: [(1, 0x80801)],
    Syscall.SOCKETPAIR: [(1, 0x80800 | kind) for kind in (1, 2, 5)],
    Syscall.FUTEX: [(0, command) for command in (128, 129, 133, 137)],
    Syscall.RT_SIGACTION: [(number,) for number in (32, 33)],
    Syscall.PRCTL: [(15,), (3,)],
}

# Classic BPF.
_INSTRUCTION = struct.Struct("<HBBI")
_LOAD, _LOAD_X, _STORE, _STORE_X, _ARITHMETIC, _JUMP, _RETURN, _MOVE = range(8)
_IMMEDIATE, _ABSOLUTE, _SCRATCH = 0x00, 0x20, 0x60
_USES_X, _RETURNS_A, _X_TO_A = 0x08, 0x10, 0x80
_OPERATIONS: dict[int, Callable[[int, int], int]] = {
    0x00: operator.add,
    0x10: operator.sub,
    0x20: operator.mul,
    0x30: lambda left, right: left // right if right else 0,
    0x40: operator.or_,
    0x50: operator.and_,
    0x60: lambda left, right: left << (right & 31),
    0x70: lambda left, right: left >> (right & 31),
    0x80: lambda left, _: -left,
    0xA0: operator.xor,
}
_TESTS: dict[int, Callable[[int, int], int]] = {
    0x10: operator.eq,
    0x20: operator.gt,
    0x30: operator.ge,
    0x40: operator.and_,
}


def is_filtered(status: dict[str, str]) -> bool:
    return status.get("Seccomp") == _MODE_FILTER


def refuse_strict_mode(status: dict[str, str]) -> None:
    if status.get("Seccomp") == _MODE_STRICT:
        raise RefusedError("It is in seccomp's strict mode, where liveprof would get it killed.")


def refuse_fatal_filters(filters: list[bytes]) -> None:
    fatal = [
        Syscall(number).name.lower()
        for number in sorted(NEEDED_BY_THE_SHIM)
        if any(_is_fatal(program, number) for program in filters)
    ]
    if fatal:
        raise RefusedError(
            f"Its seccomp filter would kill it for calling {', '.join(fatal[:4])}, which "
            "liveprof needs. Allow that in its seccomp profile and restart it."
        )


def refuse_unread_filters(status: dict[str, str]) -> None:
    """A filter that we share, such as a container's, has not killed us, so it is accepted."""
    if filter_count(status) > filter_count(proc.status(os.getpid())):
        raise RefusedError(
            "It has a seccomp filter, which might kill it for liveprof's system calls, and only "
            "root can read that. Run liveprof as root, or add --ignore-seccomp if you know that "
            "the filter only returns errors, as Docker's default one does."
        )


def filter_count(status: dict[str, str]) -> int:
    return int(status.get("Seccomp_filters", is_filtered(status)))


def _is_fatal(program: bytes, number: int) -> bool:
    return any(
        evaluate(program, number, arguments) & _ACTION_MASK in (_KILL_THREAD, _KILL_PROCESS, _TRAP)
        for arguments in _LIKELY_ARGUMENTS.get(number, [()])
    )


def evaluate(program: bytes, number: int, arguments: tuple[int, ...] = ()) -> int:
    """What a filter returns for one system call. What we cannot follow counts as a kill."""
    data = struct.pack("<II8x6Q", number, AUDIT_ARCH, *(*arguments, *[0] * 6)[:6])
    try:
        return _run(list(_INSTRUCTION.iter_unpack(program)), data)
    except (LookupError, struct.error):
        return _KILL_PROCESS


def _load(mode: int, constant: int, data: bytes, scratch: dict[int, int]) -> int:
    if mode == _ABSOLUTE:
        return int(struct.unpack_from("<I", data, constant)[0])
    return {_IMMEDIATE: constant, _SCRATCH: scratch.get(constant, 0)}.get(mode, len(data))


def _run(instructions: list[tuple[int, ...]], data: bytes) -> int:
    a = x = position = 0
    scratch: dict[int, int] = {}
    while True:  # Jumps only go forward.
        code, if_true, if_false, constant = instructions[position]
        position += 1
        kind, operand = code & 0x07, x if code & _USES_X else constant
        if kind == _RETURN:
            return a if code & _RETURNS_A else constant
        if kind == _LOAD:
            a = _load(code & 0xE0, constant, data, scratch)
        elif kind == _LOAD_X:
            x = _load(code & 0xE0, constant, data, scratch)
        elif kind in (_STORE, _STORE_X):
            scratch[constant] = a if kind == _STORE else x
        elif kind == _ARITHMETIC:
            a = _OPERATIONS[code & 0xF0](a, operand) & 0xFFFFFFFF
        elif kind == _MOVE:
            a = x = x if code & _X_TO_A else a
        elif code & 0xF0:
            position += if_true if _TESTS[code & 0xF0](a, operand) else if_false
        else:
            position += constant
