import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof.linux import elf, elf_file


@pytest.fixture(scope="module")
def library(compiled):
    return compiled("hot_library", "-shared", "-fPIC", "-g", output="with_symbols.so")


@pytest.mark.parametrize("chunk", [5, 64, 1 << 20])
def test_symbols_are_found_wherever_a_chunk_ends(library, monkeypatch, chunk):
    monkeypatch.setattr(elf_file, "_CHUNK", chunk)
    address = elf.Image.from_file(library.read_bytes()).symbol("hot_sum").address
    found = elf_file.local_symbols(str(library), [b"hot_s", b"hot_sum\0", b"hot_s\0"])
    assert found == {b"hot_s": {address}, b"hot_sum\0": {address}, b"hot_s\0": set()}


@given(st.data())
def test_a_damaged_file_gives_an_answer_or_an_error(library, data):
    content = bytearray(library.read_bytes())
    # The headers of the file and of its sections are at its two ends.
    for at, byte in data.draw(st.lists(st.tuples(st.integers(-1500, 63), st.integers(0, 255)))):
        content[at] = byte
    (path := library.with_suffix(".damaged")).write_bytes(
        content[: data.draw(st.sampled_from([None, 10, -70]))]
    )
    with contextlib.suppress(elf.ElfError):
        assert elf_file.local_symbols(str(path), [b"hot_sum"]).keys() == {b"hot_sum"}
