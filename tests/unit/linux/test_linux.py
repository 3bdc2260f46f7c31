"""The parsers of `/proc`, ELF and seccomp filters."""

import ctypes
import os
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof.attach.checks import seccomp
from liveprof.attach.inject import libc
from liveprof.linux import elf, proc
from liveprof.linux.maps import MemoryMap
from liveprof.linux.memory import Memory


@given(st.text(max_size=15))
def test_a_process_may_have_any_name(name):
    real = proc.read(os.getpid(), "stat")
    parsed = proc.parse_stat(f"1 ({name}){real.rpartition(')')[2]}")
    assert parsed == proc.parse_stat(real)._replace(name=name)


@given(st.sets(st.integers(0, 300)))
def test_cpu_lists(cpus):
    starts = sorted(cpu for cpu in cpus if cpu - 1 not in cpus)
    ends = sorted(cpu for cpu in cpus if cpu + 1 not in cpus)
    text = ",".join(f"{a}" if a == b else f"{a}-{b}" for a, b in zip(starts, ends, strict=True))
    assert proc.parse_cpu_list(text) == cpus


@given(st.text(st.characters(exclude_characters="\n"), max_size=20), st.booleans())
def test_a_mapped_file_may_have_any_name(name, is_deleted):
    path = f"/{name}.so"
    line = f"1000-3000 r-xp 00000000 fd:01 42      {path}{' (deleted)' * is_deleted}\n"
    memory_map = MemoryMap(line)
    assert list(memory_map.libraries()) == [path]
    assert [bool(memory_map.at(a)) for a in (0xFFF, 0x1000, 0x2FFF, 0x3000)] == [0, 1, 1, 0]


@pytest.mark.parametrize("name", ["mmap", "realpath", "glob", "posix_spawn", "sched_getaffinity"])
def test_a_symbol_is_the_one_that_the_loader_would_choose(name):
    """Most of these also have an older, hidden version."""
    with Memory(os.getpid()) as memory:
        start = libc.glibc_parts(MemoryMap.of(os.getpid()))["c"].start
        image = elf.Image(memory.read, start)
        expected = ctypes.cast(ctypes.CDLL("libc.so.6")[name], ctypes.c_void_p).value
        assert image.symbol(name).address == expected
        assert image.symbol(name + "_") is None


def bpf(*instructions):
    return b"".join(struct.pack("<HBBI", *instruction) for instruction in instructions)


@given(st.integers(0, 500), st.integers(0, 2**32 - 1))
def test_a_filter_is_evaluated_on_the_number_and_the_arguments(number, argument):
    load, jump_if_greater, bitwise_and, store, load_x, add_x = 0x20, 0x25, 0x54, 0x02, 0x61, 0x0C
    program = bpf(
        *((load, 0, 0, 0), (jump_if_greater, 0, 1, 250), (0x06, 0, 0, 7), (store, 0, 0, 3)),
        *((load, 0, 0, 16), (bitwise_and, 0, 0, 0xFF), (load_x, 0, 0, 3), (add_x, 0, 0, 0)),
        (0x16, 0, 0, 0),
    )
    expected = 7 if number > 250 else (argument & 0xFF) + number
    assert seccomp.evaluate(program, number, (argument,)) == expected


@given(st.binary(max_size=80))
def test_any_filter_gives_a_verdict(program):
    assert 0 <= seccomp.evaluate(program, 1) < 2**32
