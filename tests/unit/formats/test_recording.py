"""The recording's file format."""

import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.writer import Writer

from tests.support.files import DATA, reader_of, refusal_of, report_of, written
from tests.support.made_up import scene, strategies

BATCHES = list(scene.batches(ticks=3))
CONTENT = written(BATCHES)


def read(content):
    reader = reader_of(content)
    return list(reader.batches()), reader.problems


@given(st.lists(strategies.batches, max_size=3))
def test_any_batches_are_read_as_they_were_written(batches):
    assert read(written(batches)) == (batches, [])


def test_other_mcap_tools_can_read_it():
    messages = list(make_reader(io.BytesIO(CONTENT), validate_crcs=True).iter_messages())
    assert len(messages) == len(BATCHES)
    assert {(channel.topic, channel.message_encoding) for _, channel, _ in messages} == {
        ("changes", "msgpack"),
        ("keyframes", "msgpack"),
    }


def test_every_prefix_opens_with_what_it_holds_and_says_that_it_was_cut():
    counts = []
    for length in range(1, len(CONTENT)):
        batches, problems = read(CONTENT[:length])
        assert batches == BATCHES[: len(batches)]
        (problem,) = problems
        assert problem.endswith("It was cut short, or is still being written.")
        counts.append(len(batches))
    assert counts == sorted(counts)
    assert set(counts) == set(range(len(BATCHES) + 1))


@given(st.integers(60, len(CONTENT) - 1), st.integers(0, 7))
def test_a_flipped_bit_costs_at_most_one_chunk_and_never_goes_unsaid(position, bit):
    damaged = bytearray(CONTENT)
    damaged[position] ^= 1 << bit
    batches, problems = read(bytes(damaged))
    assert all(batch in BATCHES for batch in batches)
    assert len(batches) == len(BATCHES) or (problems and len(batches) == len(BATCHES) - 1)


def mcap_with_profile(profile):
    file = io.BytesIO()
    writer = Writer(file)
    writer.start(profile=profile)
    writer.finish()
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "run.mcap is empty"),
        (b"op,calls\n", "not a liveprof recording"),
        (b"PK\x03\x04", "It is a zip archive"),
        (b'{"name": "a package"}', "has no events of a Chrome-format trace"),
        (mcap_with_profile("ros2"), "not one that liveprof wrote"),
        (mcap_with_profile("liveprof/2"), "in format 2, and this liveprof reads up to format 1"),
    ],
)
def test_other_files_are_told_apart(tmp_path, content, message):
    (tmp_path / "run.mcap").write_bytes(content)
    assert message in refusal_of("report", tmp_path / "run.mcap")


def test_a_cut_file_reports_what_it_holds(tmp_path):
    for length in [3, *range(40, len(CONTENT), 97)]:
        (tmp_path / "cut").write_bytes(CONTENT[:length])
        report = report_of(tmp_path / "cut")
        assert report["complete"] is False
    assert report["ops"]


def test_a_gzipped_recording_opens(tmp_path):
    (tmp_path / "plain").write_bytes(CONTENT)
    (tmp_path / "packed").write_bytes(gzip.compress(CONTENT))
    assert report_of(tmp_path / "packed") == report_of(tmp_path / "plain")


def assert_contains(whole, part):
    """Later releases may add keys."""
    if isinstance(part, dict):
        for key, value in part.items():
            assert_contains(whole[key], value)
    elif isinstance(part, list):
        for pair in zip(whole, part, strict=True):
            assert_contains(*pair)
    else:
        assert whole == part


@pytest.mark.parametrize("name", ["format-1", "format-1-gpu-double", "format-1-simulation"])
def test_the_golden_recordings_of_format_1_still_give_their_reports(name):
    expected = json.loads((DATA / f"{name}.json").read_text())
    assert_contains(report_of(DATA / f"{name}.mcap"), expected)
