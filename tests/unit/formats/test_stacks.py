"""Stack samples in reports, exports and seeks."""

import pytest

from liveprof.analysis.analysis import Analysis
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.stacks import Stack
from liveprof.analysis.stacks import flame
from liveprof.formats.recording.cursor import Cursor
from liveprof.monitor.recording import stack_history
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import stacks as s
from tests.support.commands import by_name
from tests.support.files import exported, reader_of, refusal_of, report_of, saved, written
from tests.support.made_up import scene, stack_scene
from tests.support.made_up.stack_scene import SECOND


@pytest.fixture
def recording(tmp_path):
    return saved(tmp_path / "run.mcap", stack_scene.batches())


def test_the_time_account_takes_the_wait_for_a_core_out_of_the_work(recording):
    shares = by_name(report_of(recording)["time_account"])["main"]["shares"]
    on_core = 1 - 0.02 / 0.9
    assert {name: share for name, share in shares.items() if share} == pytest.approx(
        {"ops": 0.7 * on_core, "python": 0.2 * on_core, "core-wait": 0.02, "idle": 0.1}
    )


def test_functions_of_a_stretch_of_time(recording):
    rows = {row["function"]: row for row in report_of(recording, "--from", 10)["functions"]}
    assert (rows["tokenize"]["self"], rows["tokenize"]["line"]) == (4 * SECOND, 12)
    assert (rows["handle"]["self"], rows["handle"]["total"]) == (0, 9 * SECOND)


def test_folded_stacks(recording, tmp_path):
    lines = exported(recording, "folded", tmp_path).read_text().splitlines()
    times = {stack: int(time) for stack, _, time in (each.rpartition(" ") for each in lines)}
    assert times["load (/srv/app/data.py:7);tokenize (/srv/app/text.py:12)"] == 2000
    assert [time for stack, time in times.items() if stack.endswith(";aten::linear")] == [14_000]
    assert sum(times.values()) == 20_000


def test_a_name_cannot_break_a_folded_line(tmp_path):
    frame = s.StackFrame(2, "a;b.py", 1, "f", "f;g\n\x1b[2J", 1)
    events = [frame, s.StackNode(2, s.NO_FRAMES, 2, 0), s.StackTime(4182, 2, s.PYTHON, SECOND)]
    tick = Batch.of(0, scene.START + SECOND, [s.SampleRounds(SECOND, 1, 1, 0, 0, 0), *events])
    path = saved(tmp_path / "run.mcap", [*scene.opening(), tick])
    (line,) = exported(path, "folded", tmp_path).read_text().splitlines()
    assert (";" in line, "\x1b" in line, line.endswith(" 1000")) == (False, False, True)


def test_a_recording_with_no_stacks_says_so(tmp_path):
    path = saved(tmp_path / "run.mcap", scene.batches(4))
    assert "no samples" in refusal_of("export", path, "--format", "folded", "-o", tmp_path / "out")


def test_a_seek_has_the_samples_that_playing_gives():
    batches, time = stack_scene.batches(70), scene.START + 65 * SECOND
    cursor = Cursor(reader_of(written(batches)))
    cursor.seek(time)
    played = Analysis.of(each for each in batches if each.time <= time)
    for period in Period:
        sought, expected = (
            sorted(each.snapshot().processes[0].metrics[period].samples, key=str)
            for each in (cursor.analysis, played)
        )
        assert sought == expected != []


def test_the_history_stays_bounded_and_loses_no_time():
    history, seconds = stack_history.StackHistory(), 3 * stack_history.MAX_SLICES
    for batch in stack_scene.ticks(1, seconds):
        history.add(batch)
    slices = list(history.between(0, 2**63))
    assert len(slices) <= stack_history.MAX_SLICES
    assert sum(row.time for each in slices for row in each[s.StackTime]) == 2 * seconds * SECOND
    early = history.between(scene.START + 100 * SECOND, scene.START + 200 * SECOND)
    assert sum(each[s.SampleRounds][0].rounds for each in early) == pytest.approx(5000, rel=0.1)
    end = scene.START + seconds * SECOND
    assert len(list(history.between(end - 30 * SECOND, end))) == 30


def test_a_forked_worker_is_not_drawn_under_its_parents_frames():
    names = [("train.py", "train"), ("/lib/python3/multiprocessing/process.py", "_bootstrap")]
    frames = [s.StackFrame(0, file, 1, name, name, 1) for file, name in [*names, ("d.py", "load")]]
    usual, every = (
        [each.block.name for each in flame.steps_of(Stack(frames=(*frames,)), Activity.PYTHON, how)]
        for how in (flame.Detail.USUAL, flame.Detail.ALL)
    )
    assert (usual, every) == (["_bootstrap", "load"], ["train", "_bootstrap", "load"])
