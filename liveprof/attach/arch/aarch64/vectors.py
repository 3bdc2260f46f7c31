"""The floating-point and vector registers of a stopped aarch64 thread, with or without SVE."""

import errno
import struct
from typing import NamedTuple

from liveprof.attach.arch import register_sets
from liveprof.attach.arch.register_sets import Ptrace

_NOTE_FPSIMD, _NOTE_SVE, _NOTE_STREAMING_SVE, _NOTE_ZA = 2, 0x405, 0x40B, 0x40C
_NOTE_SHADOW_STACK = 0x410
_FPSIMD_SIZE = 528  # 32 vectors, the status and the control register, and padding.
_SIMD_VECTORS_SIZE = 512
_HEADER = struct.Struct("<I4xH2xH2x")  # The size in use, the bytes in a vector, and flags.
_HAS_SVE_REGISTERS = 1
_MOST_BYTES = 16 << 10
_LONGEST_VECTOR = 64  # A longer one would need a signal frame of another form.


class Vectors(NamedTuple):
    simd: bytes  # The lowest 16 bytes of each.
    controls: bytes
    length: int = 0  # If the thread is using SVE, that of a vector.
    scalable: bytes = b""  # Then the whole vectors, the predicates and the first-fault register.


def read_vector_state(ptrace: Ptrace) -> bytes:
    """Just the SIMD registers, or else a header for SVE and whichever kind the thread is using."""
    if state := _read_if_present(ptrace, _NOTE_SVE, _MOST_BYTES):
        return state[: _HEADER.unpack_from(state)[0]]
    return register_sets.read(ptrace, _NOTE_FPSIMD, _FPSIMD_SIZE)


def write_vector_state(ptrace: Ptrace, state: bytes) -> None:
    register_sets.write(ptrace, _NOTE_FPSIMD if len(state) == _FPSIMD_SIZE else _NOTE_SVE, state)


def vectors_in(state: bytes) -> Vectors:
    _, length, flags = _HEADER.unpack_from(state)
    if len(state) == _FPSIMD_SIZE or not flags & _HAS_SVE_REGISTERS:
        registers = state[-_FPSIMD_SIZE:]
        return Vectors(registers[:_SIMD_VECTORS_SIZE], registers[_SIMD_VECTORS_SIZE:][:8])
    size = 32 * length + 17 * (length // 8)
    registers = state[_HEADER.size :]
    simd = b"".join(registers[index * length :][:16] for index in range(32))
    return Vectors(simd, registers[size + -size % 16 :][:8], length, registers[:size])


def unusual_state(ptrace: Ptrace) -> str | None:
    def header(note: int) -> tuple[int, ...]:
        return _HEADER.unpack(_read_if_present(ptrace, note, _HEADER.size) or bytes(_HEADER.size))

    is_streaming = header(_NOTE_STREAMING_SVE)[2] & _HAS_SVE_REGISTERS
    if is_streaming or header(_NOTE_ZA)[0] > _HEADER.size:
        return "using the matrix unit"
    if header(_NOTE_SHADOW_STACK)[0] & 1:  # This set begins with the features that are on.
        return "using a hardware shadow stack"
    _, length, flags = header(_NOTE_SVE)
    is_too_long = flags & _HAS_SVE_REGISTERS and length > _LONGEST_VECTOR
    return f"using vectors of more than {8 * _LONGEST_VECTOR} bits" if is_too_long else None


def _read_if_present(ptrace: Ptrace, note: int, most_bytes: int) -> bytes:
    try:
        return register_sets.read(ptrace, note, most_bytes)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return b""
