"""The viewer reads the counter file of a process that it has no reason to trust."""

import contextlib
import fcntl
import os
import random
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof.attach.connect.counter_file import CounterFile
from liveprof.protocol import codec
from liveprof.protocol.events.core import Tick

SIZE = 12 << 20  # The head, the epoch's tables, and a few thread buffers.
LAST_TICK = 10**9


def counter_file(content, size=SIZE, seals=fcntl.F_SEAL_SHRINK):
    descriptor = os.memfd_create("counters", os.MFD_ALLOW_SEALING)
    os.write(descriptor, content)
    os.ftruncate(descriptor, size)
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, seals)
    return contextlib.closing(CounterFile(descriptor))


def salvaged(file):
    frames = codec.FrameReader().feed(file.salvage(LAST_TICK, LAST_TICK + 5).frame)
    return [codec.decode_batch(message) for message in frames]


def test_a_file_with_no_counts_gives_the_time_since_its_last_tick():
    with counter_file(struct.pack("Q", LAST_TICK)) as file:
        assert [batch.tables for batch in salvaged(file)] == [{Tick: [Tick(5, 5, 0)]}]
    with counter_file(b"") as file:
        assert salvaged(file) == []


@pytest.mark.parametrize("flaw", [{"seals": 0}, {"size": 100}])
def test_a_file_whose_mapping_could_fault_is_refused(flaw):
    with pytest.raises(OSError, match="the counter file is"):
        counter_file(b"", **flaw)


@given(st.integers(0, 2**32), st.sampled_from([1, 8, 32, 64]))
def test_any_content_gives_events_or_a_protocol_error(seed, bits):
    generator = random.Random(seed)
    words = [generator.getrandbits(bits) << generator.choice((0, 64 - bits)) for _ in range(509)]
    pattern = struct.pack(f"{len(words)}Q", *words)
    head = struct.pack("QQII", LAST_TICK, 0, 3, 1)
    with counter_file(head + pattern * (SIZE // len(pattern) - 1)) as file:
        assert len([file.status(slot) for slot in file.slots().values()]) <= 3
        file.ended_spans()
        with contextlib.suppress(codec.ProtocolError):
            assert [batch[Tick][0].duration for batch in salvaged(file)] == [5]
