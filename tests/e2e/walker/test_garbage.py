"""The walk reads memory that changes under it, so it must survive any content."""

import contextlib
import os
import random
import struct

import pytest

from liveprof.cpython.heap import WORD, UnreadableError
from liveprof.cpython.interpreter import Interpreter
from liveprof.linux.maps import MemoryMap
from liveprof.linux.memory import Memory
from liveprof.protocol.clock import SECOND
from liveprof.walker.walk import HeapWalker

ROUNDS = 30
DAMAGED_WORDS = 400  # More in each round.


def copy_of(pid, mappings):
    """A sparse file with the process's memory at the same offsets."""
    copy = os.memfd_create("heap")
    with Memory(pid) as memory:
        for each in mappings:
            with contextlib.suppress(OSError):
                if each.permissions.startswith("r") and each.end - each.start < 64 << 20:
                    os.pwrite(copy, memory.read(each.start, each.end - each.start), each.start)
    return copy


@pytest.mark.parametrize("seed", range(3))
def test_damaged_words_give_a_result_or_a_refusal(start, seed):
    target, chance = start("heap"), random.Random(seed)
    target("fill", 1 << 14)
    mappings = MemoryMap.of(target.pid)
    memory = Memory(target.pid, descriptor=copy_of(target.pid, mappings))
    starts = {path: each.start for path, each in mappings.libraries().items()}
    walker = HeapWalker(target.pid, memory, Interpreter(memory.read, starts))
    # Python's arenas are of a mebibyte or more, and adjacent ones are one mapping.
    heaps = [m for m in mappings if m.path in ("", "[heap]") and 1 <= (m.end - m.start) >> 20 < 8]

    def any_address():
        heap = chance.choice(heaps)
        return chance.randrange(heap.start, heap.end, WORD)

    results = 0
    for _ in range(ROUNDS):
        with contextlib.suppress(UnreadableError):
            walk = walker.walk(SECOND // 8, is_full=True, counts_only_copies=False)
            results += bool(walk.program.owners)
            assert all(0 <= each.bytes <= each.size for each, _ in walk.program.owners)
        for _ in range(DAMAGED_WORDS):
            (elsewhere,) = struct.unpack("Q", memory.read(any_address(), WORD))
            number = chance.getrandbits(chance.choice([1, 8, 32, 40, 64]))
            word = chance.choice([elsewhere, any_address(), number, 2**64 - 1])
            os.pwrite(memory.fileno(), struct.pack("Q", word), any_address())
    assert results
