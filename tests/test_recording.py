"""The recording's file format."""

import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.writer import Writer

from liveprof.errors import LiveprofError
from liveprof.formats.recording.reader import RecordingReader
from liveprof.formats.recording.writer import RecordingWriter
from liveprof.monitor.recorder import Recorder
from tests.support import scene, strategies
from tests.support.commands import report_of
from tests.support.watching import Watching

DATA = Path(__file__).with_name("data")
BATCHES = list(scene.batches(ticks=3))


class KeptFile(io.BytesIO):
    def close(self):
        self.content = self.getvalue()


def written(batches):
    """One chunk a batch."""
    file = KeptFile()
    writer = RecordingWriter(file)
    for batch in batches:
        writer.write(batch)
        writer.flush()
    writer.finish()
    return file.content


def read(content):
    reader = RecordingReader(io.BytesIO(content), Path("run.mcap"))
    return list(reader.batches()), reader.problems


CONTENT = written(BATCHES)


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
        assert problems == ["The file was cut short, or is still being written."]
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
        (mcap_with_profile("ros2"), "not one that liveprof wrote"),
        (mcap_with_profile("liveprof/2"), "in format 2.*Upgrade liveprof"),
    ],
)
def test_other_files_are_told_apart(content, message):
    with pytest.raises(LiveprofError, match=message):
        read(content)


def test_the_report_of_a_recording_equals_the_live_totals(start, tmp_path):
    target = start("training")
    path = tmp_path / "run.mcap"
    with Watching(target.pid, recorder=Recorder(path, force=False)) as watching:
        target("train", 50)
    assert watching.report["ops"]
    assert report_of(path) == json.loads(json.dumps(watching.report))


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


def test_the_golden_recording_of_format_1_still_gives_its_report():
    expected = json.loads((DATA / "format-1.json").read_text())
    assert_contains(report_of(DATA / "format-1.mcap"), expected)
