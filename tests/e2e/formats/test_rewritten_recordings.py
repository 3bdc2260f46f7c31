"""Recordings that have been through MCAP's own library."""

import gzip
import io
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.writer import CompressionType, IndexType, Writer

from tests.support.files import DATA, command, exported, refusal_of, report_of

GOLDEN = DATA / "format-1.mcap"


def messages_of(path):
    """Each as its topic, time and content."""
    found = make_reader(io.BytesIO(path.read_bytes())).iter_messages(log_time_order=False)
    return [(channel.topic, message.log_time, message.data) for _, channel, message in found]


def rewritten(messages, profile="liveprof/1", library="a tool", encoding="msgpack", **options):
    file = io.BytesIO()
    writer = Writer(file, **options)
    writer.start(profile, library)
    topics = sorted({topic for topic, _, _ in messages}, reverse=True)
    channels = {topic: writer.register_channel(topic, encoding, 0) for topic in topics}
    writer.add_attachment(0, 0, "notes", "text/plain", b"x" * 100_000)
    for topic, time, data in messages:
        writer.add_message(channels[topic], time, data, time)
    writer.finish()
    return file.getvalue()


@pytest.fixture
def save(tmp_path):
    def save(content):
        (tmp_path / "copy.mcap").write_bytes(content)
        return tmp_path / "copy.mcap"

    return save


MESSAGES = messages_of(GOLDEN)
BARE = {"index_types": IndexType.NONE, "use_statistics": False, "use_summary_offsets": False}


@pytest.mark.parametrize("library", ["a tool", "liveprof 0.1.0"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": CompressionType.LZ4, "chunk_size": 2000},
        {"compression": CompressionType.NONE, "enable_crcs": False},
        {"use_chunking": False},
        {**BARE, "repeat_channels": False, "repeat_schemas": False},
        {"profile": ""},
    ],
    ids=["default", "lz4", "plain", "no chunks", "no summary", "no profile"],
)
def test_any_layout_gives_the_same_report(save, options, library):
    assert report_of(save(rewritten(MESSAGES, library=library, **options))) == report_of(GOLDEN)


@pytest.mark.parametrize("name", ["format-1", "format-1-gpu-double", "format-1-simulation"])
@pytest.mark.parametrize(
    "change",
    [
        lambda messages: sorted(messages, key=lambda each: each[0]),
        lambda messages: random.Random(1).sample(messages, len(messages)),
        lambda messages: messages * 2,
        lambda messages: [(f"/job/{topic}", 0, data) for topic, _, data in messages],
        lambda messages: [each for each in messages if each[0] != "checkpoints"],
    ],
    ids=["by topic", "shuffled", "twice", "renamed", "no checkpoints"],
)
def test_any_order_gives_the_same_report(save, name, change):
    path = DATA / f"{name}.mcap"
    assert report_of(save(rewritten(change(messages_of(path))))) == report_of(path)


def test_captures_and_stretches_are_as_in_the_original(save, tmp_path):
    copy, stretch = save(rewritten(MESSAGES)), ("--from", "24", "--to", "27")
    assert report_of(copy, *stretch) == report_of(GOLDEN, *stretch)
    expected = exported(GOLDEN, "perfetto", tmp_path).read_bytes()
    (tmp_path / "second").mkdir()
    assert exported(copy, "perfetto", tmp_path / "second").read_bytes() == expected


def test_other_topics_are_named_and_change_nothing(save):
    report = report_of(save(rewritten([("/camera", 5, b"\xff\xd8"), *MESSAGES])))
    assert (report["ops"], report["complete"]) == (report_of(GOLDEN)["ops"], True)
    assert "not shown: '/camera'" in report["processes"][0]["notices"][-1]


@pytest.mark.parametrize(
    ("messages", "problem"),
    [
        ([each for each in MESSAGES if each[0] != "calls"], "The topic `calls` lacks 16"),
        ([each for each in MESSAGES if each[0] != "changes"], "no messages of the topic `changes`"),
        (MESSAGES[:40] + MESSAGES[50:], "Messages are missing in 1 place"),
        (MESSAGES[1:], "first messages are missing"),
    ],
    ids=range(4),
)
def test_what_was_filtered_out_is_called_missing(save, messages, problem):
    assert problem in " ".join(report_of(save(rewritten(messages)))["problems"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (rewritten([each for each in MESSAGES if each[0] != "keyframes"]), "topic `keyframes`"),
        (rewritten(MESSAGES, encoding="json"), "has its messages in 'json'"),
        (rewritten(MESSAGES + messages_of(DATA / "format-1-simulation.mcap")), "merged"),
        (rewritten([("/imu", 1, b"")], "ros2"), "liveprof wrote. It has the topics '/imu'"),
        (rewritten(MESSAGES).replace(b"\4\0\0\0zstd", b"\4\0\0\0lzma"), "compressed with 'lzma'"),
        (rewritten(MESSAGES)[:-5000], "cut short"),
    ],
    ids=range(6),
)
def test_what_cannot_be_read_is_refused_with_the_cause(save, content, message):
    assert message in refusal_of("report", save(content))


SMALL = rewritten(messages_of(DATA / "format-1-simulation.mcap"), chunk_size=100)
SMALL_START = 100_100  # After its attachment.


@given(st.integers(SMALL_START, len(SMALL) - 1), st.integers(0, 7), st.booleans())
def test_damage_never_changes_a_figure_unsaid(tmp_path_factory, place, bit, is_cut):
    damaged = bytearray(SMALL[: place + 1] if is_cut else SMALL)
    damaged[place] ^= 1 << bit
    (path := tmp_path_factory.getbasetemp() / "damaged.mcap").write_bytes(damaged)
    if command("report", path).returncode == 0 and (report := report_of(path))["complete"]:
        assert report == report_of(DATA / "format-1-simulation.mcap")


def test_a_gzipped_recording_with_a_bad_checksum_is_called_damaged(save):
    report = report_of(save(gzip.compress(GOLDEN.read_bytes())[:-8] + bytes(8)))
    assert "The gzip file is damaged" in report["problems"][0]
