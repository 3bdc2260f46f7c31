"""The codec and the histogram."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof import protocol
from liveprof.protocol import codec, latency
from liveprof.protocol.events.core import Process, Tick
from liveprof.protocol.schema import SCHEMAS
from tests.support.made_up import strategies


def decode(message):
    return codec.decode_batch(codec.unpack(codec.pack(message)))


@given(strategies.batches)
def test_a_batch_survives_encoding(batch):
    decoded = codec.decode_batch(codec.unpack(codec.encode_batch(batch)))
    assert decoded == batch
    assert all(type(event) is kind for kind, table in decoded.tables.items() for event in table)


def test_unknown_kinds_fields_and_keys_are_skipped_and_new_fields_have_defaults():
    tables = [
        ["from_the_future", [[1]]],
        ["tick", [[5, 5, 0, 7, 0, "new"]]],
        ["process", [["h", 1, 2, 0, "c"]]],
    ]
    batch = decode({"time": 7, "cycle": 3, "events": tables})
    assert batch.tables == {
        Tick: [Tick(5, 5, 0, 7)],
        Process: [Process("h", 1, 2, 0, "c", None, "ns")],
    }


@pytest.mark.parametrize("row", [[1, 1], [1, 1, -1], [1, 1, "0"], [1, 1, None], [1, 1, True]])
def test_a_malformed_event_is_named(row):
    with pytest.raises(codec.ProtocolError, match="'tick' event"):
        decode({"time": 7, "events": [["tick", [row]]]})


@given(st.sampled_from([each.name for each in SCHEMAS.values()]), strategies.msgpack_values)
def test_any_rows_either_decode_and_encode_again_or_are_refused(kind, rows):
    with contextlib.suppress(codec.ProtocolError):
        batch = decode({"time": 1, "events": [[kind, rows]]})
        assert codec.decode_batch(codec.unpack(codec.encode_batch(batch))) == batch


@given(st.binary(max_size=64))
def test_any_bytes_are_either_a_map_or_refused(data):
    with contextlib.suppress(codec.ProtocolError):
        assert isinstance(codec.unpack(data), dict)


def test_deep_nesting_and_huge_frames_are_refused():
    with pytest.raises(codec.ProtocolError):
        codec.unpack(b"\x91" * 100_000)
    with pytest.raises(codec.ProtocolError, match="larger than 16 MiB"):
        list(codec.FrameReader().feed(b"\xff\xff\xff\xff"))


@given(st.lists(st.text(max_size=20), max_size=5), st.integers(1, 30))
def test_frames_may_arrive_in_any_pieces(texts, piece):
    stream = b"".join(codec.frame({"text": text}) for text in texts)
    reader = codec.FrameReader()
    pieces = (stream[start : start + piece] for start in range(0, len(stream), piece))
    assert [message["text"] for data in pieces for message in reader.feed(data)] == texts


@given(st.integers(0, 2**64 - 1))
def test_a_duration_lies_in_its_bucket(duration):
    bucket = latency.bucket_of(duration)
    assert latency.bucket_start(bucket) <= duration < latency.bucket_start(bucket + 1)
    assert bucket <= latency.LAST_BUCKET


@given(st.lists(st.integers(0, 10**12), min_size=1), st.sampled_from([0.5, 0.99]))
def test_a_quantile_is_within_the_stated_error(durations, fraction):
    counts = {}
    for duration in durations:
        counts[latency.bucket_of(duration)] = counts.get(latency.bucket_of(duration), 0) + 1
    decoded = latency.decode(latency.encode(counts))
    ordered = sorted(durations)
    truth = next(d for rank, d in enumerate(ordered, 1) if rank >= fraction * len(ordered))
    assert latency.quantile(decoded, fraction) == pytest.approx(truth, rel=0.032)


def test_the_codec_knows_the_events_of_every_module():
    declaring = {kind.__module__.rpartition(".")[2] for kind in SCHEMAS}
    assert declaring == set(protocol.events.__all__)
