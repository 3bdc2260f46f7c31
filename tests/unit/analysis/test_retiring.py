"""Processes that ended long ago are summed up."""

from dataclasses import replace

import pytest

from liveprof.analysis import analysis
from liveprof.analysis.analysis import Analysis
from liveprof.formats.recording.cursor import Cursor
from liveprof.formats.reports import json_report
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from tests.support.files import exported, reader_of, report_of, rows_of, saved, written
from tests.support.made_up import scene
from tests.support.made_up.scene import START, TICK

WORKERS, KEPT, TICKS = 24, 3, 4


@pytest.fixture(autouse=True)
def _with_a_low_limit(monkeypatch):
    monkeypatch.setattr(analysis, "MAX_ENDED", KEPT)


def worker(number):
    """Each has other ids for its ops, and one op of its own."""
    own = [e.Tick(0, 0, 0), e.OpName(9, f"own {number % 2}", "cpu"), *scene.calls(9, 0, 2, 7, 5)]
    last = [Batch.of(number, START + TICKS * TICK, each) for each in (own, [e.Ended("exit")])]
    batches = (*scene.batches(TICKS, number, 5000 + number), *last)
    return [replace(each, time=each.time + 10 * number * TICK) for each in batches]


def run():
    lost = Batch.of(1, START + 11 * TICK, [e.Loss("a chunk was damaged")])
    workers = map(worker, range(1, WORKERS + 1))
    return scene.in_order(scene.batches(10 * WORKERS + 9), *workers, [lost])


def summed(report, table, key, field):
    sums = dict.fromkeys((row[key] for row in report[table]), 0)
    for row in report[table]:
        sums[row[key]] += row[field]
    return sums


def test_the_number_of_sources_is_bounded_and_no_total_is_lost():
    retiring = Analysis.of(run())
    assert len(retiring.sources) == 1 + KEPT + 1
    report = json_report.build(retiring.snapshot(), [])
    whole = json_report.build(Analysis.of(run(), retires=False).snapshot(), [])
    for columns in (
        *(("ops", "name", field) for field in ("calls", "self", "total")),
        ("modules", "name", "self"),
        ("op_memory", "op", "allocated_bytes"),
        ("memory", "device", "allocations"),
    ):
        assert summed(report, *columns) == pytest.approx(summed(whole, *columns), rel=1e-7)
    assert report["problems"] == whole["problems"] == ["a chunk was damaged"]
    assert report["processes"][-1]["label"] == f"{WORKERS - KEPT} earlier"
    assert report["memory"][-1]["live_bytes"] == 0


@pytest.mark.parametrize("tick", [75, 140, 203, 999])
def test_seeking_gives_the_state_that_playing_does(tick):
    cursor, time = Cursor(reader_of(written(run()))), START + tick * TICK
    cursor.seek(time)
    played = Analysis.of(batch for batch in run() if batch.time <= time)
    assert any(process.retired for process in played.snapshot().processes)
    assert cursor.analysis.snapshot() == played.snapshot()


def test_an_export_still_has_every_process(tmp_path):
    path = saved(tmp_path / "run.mcap", run())
    assert len(report_of(path)["processes"]) == 1 + KEPT + 1
    rows = rows_of(exported(path, "tensor-csv", tmp_path).read_text())
    assert len({row["pid"] for row in rows}) == 1 + WORKERS
