"""Moving about in a recording."""

import dataclasses
import functools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liveprof.analysis.analysis import Analysis
from liveprof.analysis.model.basics import Period
from liveprof.formats.recording.cursor import Cursor
from liveprof.formats.recording.reader import RecordingReader
from liveprof.monitor.recording.player import Player
from liveprof.protocol import merging
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from tests.support.commands import calls
from tests.support.files import reader_of, refusal_of, report_of, saved, written
from tests.support.made_up import gpu_scene, scene
from tests.support.made_up.scene import START, TICK

TICKS = 420


def eventful_run():
    """One source loses ticks and then its epoch; another ends early, and a third comes late."""
    first = list(scene.batches(TICKS))
    keyframe = Analysis.of(each for each in first if each.time <= START + 160 * TICK).keyframes()[
        -1
    ]
    lost = range(START + 150 * TICK, START + 160 * TICK + 1)
    fresh = Batch.of(0, START + 270 * TICK, [e.Keyframe(e.HOOKS_SCOPE, 2), e.Tick(0, 0, 0)])
    brief = [*scene.batches(50, 1, 7), Batch.of(1, START + 50 * TICK, [e.Ended("exit")])]
    late = (
        dataclasses.replace(each, time=each.time + 230 * TICK) for each in scene.batches(90, 2, 8)
    )
    return scene.in_order(
        (each for each in first if each.time not in lost or not merging.is_tick(each)),
        [keyframe, fresh, scene.mark(30, "early"), scene.mark(300, "late")],
        brief,
        late,
        scene.span_ticks(200),
        gpu_scene.batches(100),
    )


@functools.cache
def recorded():
    batches = eventful_run()
    return batches, reader_of(written(batches))


@settings(max_examples=settings().max_examples // 10)
@given(st.lists(st.integers(0, TICKS + 2), min_size=2, max_size=3))
def test_seeking_gives_the_state_that_playing_does(ticks):
    batches, reader = recorded()
    assert len(reader.checkpoints(before=2**64)) == 10
    cursor = Cursor(reader)
    for time in (START + tick * TICK for tick in ticks):
        cursor.seek(time)
        played = Analysis.of(batch for batch in batches if batch.time <= time)
        assert cursor.analysis.snapshot() == played.snapshot()


def test_a_seek_reads_only_from_the_last_checkpoint(monkeypatch):
    reader, read = reader_of(written(scene.batches(TICKS))), []
    batches_in = reader.batches_in
    monkeypatch.setattr(reader, "batches_in", lambda *given: read.append(1) or batches_in(*given))
    Cursor(reader).seek(START + 400 * TICK)
    assert len(read) < 150


@given(st.lists(st.booleans(), min_size=4, max_size=4))
def test_merging_ticks_changes_no_total(choices):
    opening = list(scene.batches(0))
    pairs = [(scene.inside_tick(2 * i + 1), scene.inside_tick(2 * i + 2)) for i in range(4)]
    merged = [[merging.merged(*p)] if merge else p for p, merge in zip(pairs, choices, strict=True)]

    def totals(groups):
        (process,) = Analysis.of([*opening, *(b for g in groups for b in g)]).snapshot().processes
        metrics = process.metrics[Period.TOTAL]
        ops = [op._replace(trend=()) for op in metrics.ops]
        memory = [(row.allocations, row.live_bytes, row.peak_bytes) for row in metrics.memory]
        return (
            ops,
            memory,
            metrics.op_memory,
            process.tensors,
            [row[:-1] for row in process.allocation_sites],
        )

    assert totals(merged) == totals(pairs)


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    batches = scene.in_order(scene.batches(300), [scene.mark(20, "Warm"), scene.mark(200, "90")])
    return saved(tmp_path_factory.mktemp("marked") / "run.mcap", batches)


@pytest.mark.parametrize(
    ("arguments", "ticks"),
    [
        (["--to", "10"], 20),
        (["--from", "1:20", "--to", "1min 25s"], 10),
        (["--from=-2.5s"], 5),
        (["--from", "warm", "--to", "90"], 180),
        (["--from", "0", "--to", "9h"], 300),
    ],
)
def test_a_report_of_a_stretch(marked, arguments, ticks):
    report = report_of(marked, *arguments)
    assert (calls(report)["aten::gelu"], report["duration"]) == (144 * ticks, ticks * TICK)
    assert report["memory"][0]["allocations"] == 577 * ticks
    assert max(thread["busy"] for thread in report["threads"]) == 0.81


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["--from", "soon"],
            "'soon' is not a time, such as 90, 1:30, 250ms or @13:21:30, nor one of",
        ),
        (["--from", "3:00"], "which lasts 150 s"),
        (["--from", "9", "--to", "8"], "--from must come before --to"),
    ],
)
def test_a_stretch_that_cannot_be(marked, arguments, message):
    assert message in refusal_of("report", marked, *arguments)


def test_a_player_steps_and_goes_to_marks(marked):
    player = Player(reader_of(marked.read_bytes()))
    assert [player.go_to_mark(each) for each in (1, 1, 1, -1)] == ["Warm", "90", None, "Warm"]
    for direction, tick in ((1, 21), (-1, 20), (-1, 19)):
        player.step(direction)
        assert player.snapshot().end == START + tick * TICK


@pytest.mark.parametrize(
    ("is_playing", "speed", "moves"), [(True, 1, True), (False, 1, False), (True, 60, False)]
)
def test_a_player_keeps_up_between_snapshots_unless_it_could_skip(marked, is_playing, speed, moves):
    player = Player(reader_of(marked.read_bytes()))
    player.is_playing, player.speed, before = is_playing, speed, player.position
    player.keep_up()
    assert (player.position > before) == moves


def test_a_player_follows_a_file_that_grows(tmp_path):
    content, path = written(scene.batches(20)), tmp_path / "run.mcap"
    with path.open("wb", buffering=0) as writing, path.open("rb") as reading:
        writing.write(content[: len(content) // 2])
        player = Player(RecordingReader(reading, "run.mcap"))
        assert START < player.whole.end < START + 12 * TICK
        writing.write(content[len(content) // 2 :])
        player.snapshot()
        assert (player.whole.end, player.reader.problems) == (START + 20 * TICK, [])
