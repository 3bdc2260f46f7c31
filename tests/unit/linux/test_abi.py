"""Each port finds the globals that machine code refers to. The encodings follow the manuals."""

import struct

from hypothesis import given
from hypothesis import strategies as st

from liveprof.linux.abi import aarch64, x86_64

START = 0x7F0012345000
distances = st.integers(-(2**30), 2**30).map(lambda distance: distance & ~7)


@given(distances)
def test_x86_64(distance):
    operand = struct.pack("<i", distance)
    code = b"\x90\x48\x8d\x05" + operand + b"\x4c\x8b\x3d" + operand
    assert next(x86_64.addresses_taken(code, START)) == START + 8 + distance
    assert list(x86_64.addresses_loaded(code, START))[-1] == START + 15 + distance


@given(distances, st.integers(0, 30))
def test_aarch64(distance, register):
    pages, offset = divmod(distance, 4096)
    adrp = 0x90000000 | (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5 | register
    ldr = 0xF9400000 | offset // 8 << 10 | register << 5 | (register + 1) % 31
    add = 0x91000000 | offset << 10 | register << 5 | register
    code = struct.pack("<4I", 0xD503201F, adrp, ldr, add)
    assert list(aarch64.addresses_taken(code, START)) == [START + distance]
    assert list(aarch64.addresses_loaded(code, START)) == [START + distance]
