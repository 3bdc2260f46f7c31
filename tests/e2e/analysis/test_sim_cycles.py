"""Screens, replay, report, diff and the exports, on a simulation."""

import functools
import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liveprof.analysis.analysis import Analysis
from liveprof.analysis.windows import traffic
from liveprof.formats.recording.cursor import Cursor
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.simulation import TensorTraffic
from liveprof.tui.app import LiveprofApp
from tests.support.files import (
    command,
    exported,
    reader_of,
    refusal_of,
    report_of,
    rows_of,
    saved,
    written,
)
from tests.support.made_up import scene, simulated_scene
from tests.support.made_up.scene import SceneFeed
from tests.support.screens import LARGE, SMALL, drive
from tests.support.system import trace_processor
from tests.support.system.trace_processor import ERRORS, needs_node


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("cycles") / "run.mcap", simulated_scene.batches())


def feed():
    return SceneFeed(simulated_scene.batches())


@pytest.mark.parametrize(
    ("keys", "size"),
    [([], SMALL), ([], LARGE), (["k", "k", "z"], SMALL), (["v"], SMALL), (["4"], SMALL)],
    ids=["80x24", "160x45", "zoomed", "channels", "tensors"],
)
def test_screen(snap_compare, keys, size):
    assert snap_compare(LiveprofApp(feed()), press=keys, terminal_size=size)


def test_the_chart_zooms_to_a_tensor_and_back():
    whole, first, fitted, again = drive(feed(), "", "g", "z", "0")
    assert ("output  at" in whole, "input  at" in first) == (True, True)
    assert ("DRAM · 0 to " in fitted, "layer1" in fitted) == (True, False)
    assert "DRAM · 0 to " not in again


@pytest.mark.parametrize("size", [(20, 5), SMALL])
def test_every_table_and_its_details_draw_at_any_size(size):
    tour = [f"{tab} + a v " + "tab enter escape s G " * 2 for tab in "1234"]
    assert all("liveprof" in screen for screen in drive(feed(), *tour, size=size))


@functools.cache
def reader():
    return reader_of(written(simulated_scene.batches()))


@settings(max_examples=6)
@given(st.floats(0, 1))
def test_seeking_gives_the_state_that_playing_does(fraction):
    batches = simulated_scene.batches()
    time = round(batches[-1].time * fraction)
    (cursor := Cursor(reader())).seek(time)
    assert reader().checkpoints(before=2**64)
    assert (
        cursor.analysis.snapshot() == Analysis.of(b for b in batches if b.time <= time).snapshot()
    )


def test_two_stretches_of_cycles_add_up(recording):
    whole, *parts = (
        report_of(recording, *stretch) for stretch in ((), ("--to", "300000"), ("--from", "300k"))
    )
    assert 250_000 < parts[0]["duration"] <= 300_000
    assert sum(each["duration"] for each in parts) == whole["duration"]
    reads = [sum(row["dram_reads"] for row in each["tensors"]) for each in (whole, *parts)]
    assert reads[0] == reads[1] + reads[2]


def test_diff_is_exact_in_cycles(recording, tmp_path):
    slower = saved(tmp_path / "slower", simulated_scene.batches(slowdown=2))
    assert command("diff", recording, recording, "--fail-over", 0).returncode == 0
    finished = command("diff", recording, slower, "--fail-over", 50, "--format", "json")
    whole = json.loads(finished.stdout)["overall"][0]
    assert (finished.returncode, whole["name"], whole["change"]) == (1, "whole run", 1.0)
    in_seconds = saved(tmp_path / "process", scene.batches(3))
    assert "different clocks" in refusal_of("diff", recording, in_seconds)


def test_tensor_csv_is_the_timeline(recording, tmp_path):
    read = Counter()
    for row in rows_of(exported(recording, "tensor-csv", tmp_path).read_text()):
        assert int(row["start"]) < int(row["end"])
        read[row["name"]] += int(row["read_bytes"])
    assert read == {row["name"]: row["dram_read_bytes"] for row in report_of(recording)["tensors"]}


@needs_node
def test_perfetto_loads_it_with_a_cycle_as_a_nanosecond(recording, tmp_path):
    errors, layers, requests = trace_processor.query(
        exported(recording, "perfetto", tmp_path),
        ERRORS,
        "select name, dur from slice where category = 'layer'",
        "select sum(extract_arg(arg_set_id, 'args.requests')) from slice where category = 'dram'",
    )
    report = report_of(recording)
    assert (errors, dict(layers)) == ([], {op["name"]: op["total"] for op in report["ops"]})
    assert requests == [
        (sum(row["dram_reads"] + row["dram_writes"] for row in report["channels"]),)
    ]


def test_a_long_run_keeps_its_sums_in_bounded_memory_at_any_pace(monkeypatch):
    monkeypatch.setattr(traffic, "MAX_WINDOWS", 3000)
    windows, results = [TensorTraffic(i % 3, i, 1, 2, 0, 64, 0) for i in range(20_000)], []
    for per_tick in (7, 20_000):
        fold = traffic.Traffic()
        for start in range(0, len(windows), per_tick):
            fold.add(Batch.of(0, 0, windows[start : start + per_tick]))
        results.append(list(fold.windows()))
    assert results[0] == results[1]
    assert (len(results[0]) <= 3002, sum(each.reads for each in results[0])) == (True, 40_000)
