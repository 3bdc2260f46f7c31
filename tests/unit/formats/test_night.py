"""Long recordings: their parts as one, their episodes, and their clock times."""

import contextlib
import errno
import os
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof.analysis.analysis import Analysis
from liveprof.analysis.views import time_spec
from liveprof.errors import LiveprofError
from liveprof.formats import input_file
from liveprof.formats.recording import series
from liveprof.formats.recording.cursor import Cursor
from liveprof.formats.recording.series import Destination, RecordingSeries
from liveprof.formats.reports import json_report
from liveprof.monitor.recording.player import Player
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events.services import RequestTiming
from liveprof.text import times
from liveprof.tui.feeds.replay import ReplayFeed
from tests.support.files import output_of, refusal_of, report_of, saved
from tests.support.made_up import night, scene
from tests.support.made_up.night import SECOND
from tests.support.made_up.scene import START, TICK
from tests.support.screens import drive
from tests.unit.formats.test_seeking import eventful_run

SLOW = (range(50, 75), range(145, 160), range(235, 265))  # Two of these go on in another part.


def steps_in(report):
    return sum(row["calls"] for row in report["spans"])


def slowdowns(report):
    found = (each for each in report["findings"] if each["kind"] == "slowdown")
    return sorted(found, key=lambda each: each["start"])


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    path = tmp_path_factory.mktemp("night") / "night.mcap"
    return night.record(path, night.batches(299, SLOW), 30, has_episodes=True)


@pytest.mark.parametrize("was_tracked", [True, False])
def test_each_episode_is_reported_with_its_times_and_what_went_on(parts, tmp_path, was_tracked):
    if not was_tracked:
        parts = night.record(tmp_path / "night.mcap", night.batches(299, SLOW), 30)
    found = slowdowns(report_of(parts[3]))
    assert [each["current"] for each in found] == [False] * 3
    for finding, seconds in zip(found, SLOW, strict=True):
        assert finding["start"] / SECOND == pytest.approx(seconds.start, abs=2)
        assert finding["end"] / SECOND == pytest.approx(seconds.stop, abs=5)
        assert "3.5 times slower" in finding["evidence"]
        before, during = (finding[each]["places"][0]["function"] for each in ("before", "during"))
        assert (before, during) == ("handle", "tokenize")
    (middle,) = slowdowns(report_of(parts[0], "--from", "2:00", "--to", "3:30"))
    assert middle["start_utc"] == found[1]["start_utc"]
    assert "When: 08:00:5" in output_of("report", parts[0])


def test_parts_open_as_one_by_any_name(parts):
    folder, whole = parts[0].parent, report_of(parts[0])
    assert (len(parts), whole["complete"], whole["duration"]) == (10, True, 299 * SECOND)
    assert steps_in(whole) == 229 * night.USUAL_STEPS + 70 * night.SLOW_STEPS
    assert report_of(parts[7]) == report_of(folder) == report_of(folder / "night.*.mcap") == whole
    assert output_of("report", *parts) == output_of("report", folder)
    assert sum(steps_in(report_of(each, "--alone")) for each in parts) == steps_in(whole)
    assert "grown" not in output_of("diff", parts[0], parts[3])


def test_files_that_only_have_the_names_of_parts_stay_apart(tmp_path):
    for name, seconds in (("run.mcap", 3), ("run.1.mcap", 5)):
        ending = Batch.of(0, START + 3 * SECOND, [e.Ended("detach")])
        saved(tmp_path / name, [*night.batches(seconds), ending])
    assert steps_in(report_of(tmp_path / "run.1.mcap")) == 5 * night.USUAL_STEPS
    assert "several recordings" in refusal_of("report", tmp_path)
    assert "not parts of one" in refusal_of("report", *tmp_path.iterdir())


def test_parts_of_the_first_release_have_no_labels_and_open_as_one(tmp_path, monkeypatch):
    monkeypatch.setattr(series.secrets, "token_hex", lambda _: "")
    parts = night.record(tmp_path / "old.mcap", night.batches(15), 4)
    assert (len(parts), steps_in(report_of(parts[2]))) == (4, 15 * night.USUAL_STEPS)


def test_a_seek_in_parts_gives_the_totals_of_playing(tmp_path):
    batches = eventful_run()
    recording = RecordingSeries(Destination(tmp_path / "run.mcap", max_age=450))
    for batch in batches:
        recording.write(batch)
        recording.flush()
    recording.close(is_whole=True)
    with input_file.opened(tmp_path) as reader:
        cursor = Cursor(reader)
        for moment in (START + tick * TICK for tick in (415, 160, 345, 95)):
            cursor.seek(moment)
            played = Analysis.of(each for each in batches if each.time <= moment)
            sought, expected = (
                json_report.build(each.snapshot(), []) for each in (cursor.analysis, played)
            )
            for key in ("ops", "memory", "op_memory", "holdings", "threads", "marks", "duration"):
                assert sought[key] == expected[key], key


def test_a_recorder_that_is_started_again_continues_and_the_gap_is_named(tmp_path):
    path = tmp_path / "night.mcap"
    night.record(path, night.batches(35), 30, is_killed=True)
    parts = night.record(path, night.batches(70, first=100), 30, keep=4)
    assert [each.name for each in parts] == [f"night.{number}.mcap" for number in (1, 2, 3, 4)]
    report = report_of(tmp_path)
    assert steps_in(report) == (6 + 70) * night.USUAL_STEPS
    assert [each["ending"] for each in report["processes"]] == ["detach", "detach"]
    (problem,) = report["problems"]
    assert problem.startswith("Nothing is recorded from 08:00:35 UTC to 08:01:40 UTC")
    assert steps_in(report_of(tmp_path, "--from", "@8:02:00")) == 50 * night.USUAL_STEPS


def test_a_series_is_not_continued_while_it_is_written_nor_a_file_that_is_no_series(tmp_path):
    destination = Destination(tmp_path / "night.mcap", max_size=10**6)
    first = RecordingSeries(destination)
    with pytest.raises(LiveprofError, match="still recording"):
        RecordingSeries(destination)
    first.abandon()
    saved(destination.path, night.batches(1))
    with pytest.raises(LiveprofError, match="already exists"):
        RecordingSeries(destination)


def test_parts_past_the_age_are_deleted(tmp_path):
    parts = night.record(tmp_path / "night.mcap", night.batches(25), 10)
    os.utime(parts[0], (0, time.time() - 101))
    later = night.record(tmp_path / "night.mcap", night.batches(15, first=30), 10)
    assert (later[:2], len(later)) == (parts[1:], 4)


def test_a_replay_follows_into_the_next_part(tmp_path):
    recording = RecordingSeries(Destination(tmp_path / "n.mcap", max_age=50))
    stream = list(night.batches(12))
    for batch in stream[:9]:
        recording.write(batch)
    recording.flush()
    with input_file.opened(tmp_path / "n.mcap", follows=True) as reader:
        player = Player(reader)
        for batch in stream[9:]:
            recording.write(batch)
        recording.close(is_whole=True)
        player.snapshot()
        assert steps_in(json_report.build(player.whole, [])) == 12 * night.USUAL_STEPS


def write_to_a_full_disk(descriptor, data, write=os.write):
    write(descriptor, data[:40])
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_full_disk_costs_only_that_while(tmp_path, monkeypatch):
    recording, write = RecordingSeries(Destination(tmp_path / "run.mcap")), os.write

    for batch in scene.in_order(night.batches(18), [scene.mark(16, "unwritten")]):
        is_full = 5 * SECOND < batch.time - START <= 12 * SECOND
        monkeypatch.setattr(os, "write", write_to_a_full_disk if is_full else write)
        recording.write(batch)
        recording.flush()
    recording.close(is_whole=True)
    report = report_of(tmp_path / "run.mcap")
    assert report["problems"] == [
        "The disk was full from 08:00:05 UTC to 08:00:13 UTC, so that time has only totals."
    ]
    assert (steps_in(report), report["marks"][0]["label"]) == (18 * night.USUAL_STEPS, "unwritten")


def workers(count):
    """One after another, each serves 10 requests a second for 2 seconds, on a route of its own."""
    yield from scene.opening()
    for number in range(1, count + 1):
        began, route = START + 2 * number * SECOND, f"GET /{number // 4}"
        process = e.Process("gpu-7", 100 + number, began, 0, "gunicorn", parent=4182)
        opening = [e.Keyframe(e.HOOKS_SCOPE, 1), e.Tick(0, 0, 0), process]
        yield Batch.of(number, began, [*opening, e.OpName(1, route, "cpu", "route")])
        for moment in (began + SECOND, began + 2 * SECOND):
            yield Batch.of(0, moment, [e.ProcessTimes(SECOND, 0)])
            yield Batch.of(
                number, moment, [e.Tick(SECOND, SECOND, 0), *scene.calls(1, 0, 10, 0, 9)]
            )
        yield Batch.of(number, moment, [e.Ended("exit")])


def test_workers_that_were_summed_up_in_several_parts_keep_their_routes(tmp_path, monkeypatch):
    monkeypatch.setattr("liveprof.analysis.analysis.MAX_ENDED", 2)
    recording = RecordingSeries(Destination(tmp_path / "run.mcap", max_age=450))
    for batch in workers(63):
        recording.write(batch)
        recording.flush()
    recording.close(is_whole=True)
    report = report_of(tmp_path)
    routes = {row["name"]: row["requests"] for row in report["routes"]}
    assert routes == {"(all)": 1260, "GET /0": 60, **{f"GET /{n}": 80 for n in range(1, 16)}}
    assert sum(row["requests"] for row in report["service"]["workers"]) == 1260


def test_workers_that_begin_or_end_while_the_disk_is_full_keep_their_counts(tmp_path, monkeypatch):
    recording, write = RecordingSeries(Destination(tmp_path / "run.mcap")), os.write
    for batch in workers(6):
        is_full = 3 * SECOND < batch.time - START < 9 * SECOND
        monkeypatch.setattr(os, "write", write_to_a_full_disk if is_full else write)
        recording.write(batch)
        recording.flush()
    recording.close(is_whole=True)
    assert report_of(tmp_path / "run.mcap")["service"]["requests"] == 120


def test_the_rate_of_requests_is_over_the_time_in_which_they_were_timed(tmp_path):
    route = e.OpName(1, "GET /", "cpu", "route")
    timed = [route, RequestTiming(SECOND), *scene.calls(1, 0, 40, 0, 9)]
    ticks = (
        Batch.of(0, START + second * SECOND, [e.Tick(SECOND, SECOND, 0), *timed * (second > 6)])
        for second in range(1, 10)
    )
    report = report_of(saved(tmp_path / "run.mcap", [*scene.opening(), *ticks]))
    assert report["service"]["requests_per_second"] == pytest.approx(40)


def test_a_forced_series_with_no_ops_replaces_the_old_file_before_it_deletes_a_part(tmp_path):
    saved(tmp_path / "run.mcap", night.batches(1))
    parts = night.record(tmp_path / "run.mcap", night.batches(9), 2, force=True, keep=2)
    assert sorted(tmp_path.iterdir()) == parts == [tmp_path / f"run.{n}.mcap" for n in (3, 4)]
    assert "being read" in refusal_of(
        "export", tmp_path, "--format", "folded", "-o", parts[1], "--force"
    )


def test_a_replay_marks_the_findings_and_goes_to_each(parts):
    with input_file.opened(parts[0]) as reader:
        player = Player(reader)
        player.play_or_pause()
        start, second, chart, late = drive(ReplayFeed(player), "1", "e e", "M l L H H", "> > > 6")
    assert start.count("✖") == 3
    assert ("slowdown, from 08:02:2" in second, "✖ slowdown: step has" in second) == (True, True)
    assert " UTC · " in chart
    assert ("slowdown, earlier" in late, "in tokenize (text.py:12)" in late) == (True, True)


def whole_of(hours):
    ends = (Batch.of(0, time, []) for time in (START, START + hours * 3600 * SECOND))
    return Analysis.of([*scene.opening(), *ends]).snapshot()


@pytest.fixture
def in_paris(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("typed", "minutes"),
    [
        *(("1:30", 1.5), ("+1:30", 1.5), ("1:30:00", 90), ("@10:30", 90), ("10:30 cet", 90)),
        *(("09:30:00Z", 90), ("9:30 UTC", 90), ("11:30+02:00", 90), ("3pm", 360), ("@8:59", -1)),
        *(("2027-01-15 10:30", 90), ("2027-01-15T09:30:30Z", 90.5), ("18:30 Asia/Tokyo", 90)),
    ],
)
def test_offsets_and_clock_times(in_paris, typed, minutes):
    assert time_spec.time_of(typed, whole_of(8), int) == START + minutes * 60 * SECOND


@pytest.mark.parametrize(
    ("typed", "hours", "said"),
    [
        ("13:21:30", 8, "write @13:21:30"),
        ("@13:21", 50, "comes 2 times"),
        ("@25:00", 8, "is no clock time"),
        ("13:21 Nowhere", 8, "the zone Nowhere is unknown"),
    ],
)
def test_a_time_that_could_be_mistaken_is_refused(typed, hours, said):
    with pytest.raises(LiveprofError, match=said):
        time_spec.time_of(typed, whole_of(hours), int)


@given(st.integers(0, 8 * 3600), st.text("@+-:0123456789 TZapm/", max_size=20))
def test_a_time_that_is_shown_can_be_typed_and_no_text_is_a_bug(seconds, text):
    moment, whole = START + seconds * SECOND, whole_of(8)
    for shown in (times.clock(moment, START), times.dated(moment), times.offset(moment - START)):
        assert time_spec.time_of(shown, whole, int) == moment
    with contextlib.suppress(LiveprofError):
        time_spec.time_of(text, whole, int)
