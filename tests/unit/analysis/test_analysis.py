"""Folding events into snapshots."""

import json

from hypothesis import given
from hypothesis import strategies as st

from liveprof.analysis.analysis import Analysis
from liveprof.analysis.model.basics import Period
from liveprof.analysis.windows import time_series
from liveprof.formats.reports import json_report, text_report
from liveprof.protocol import latency
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.text import formatting
from tests.support.made_up import scene, strategies
from tests.support.made_up.scene import START, TICK


def hooks(index, calls, longest=10, *, epoch=None, extra=()):
    """A tick of one op, or with an epoch a keyframe."""
    opening = [] if epoch is None else [e.Keyframe(e.HOOKS_SCOPE, epoch)]
    span = TICK if epoch is None else index * TICK
    counts = [
        e.OpCalls(1, 0, calls, 10 * calls, 10 * calls, longest),
        e.OpLatency(1, latency.encode({10: calls})),
    ]
    events = [*opening, e.Tick(span, span, 0), e.OpName(1, "op", "cpu"), *counts, *extra]
    return Batch.of(0, START + index * TICK, events)


def metrics(stream, period=Period.TOTAL):
    return Analysis.of(stream).snapshot().processes[0].metrics[period]


def test_the_first_keyframe_is_subtracted():
    level = [e.MemoryLevel("cpu", 5, 9000)]
    stream = [
        hooks(1, 700, 9999, epoch=1, extra=level),
        hooks(2, 3),
        hooks(2, 703, 9999, epoch=1, extra=level),
    ]
    (op,) = metrics(stream).ops
    assert (op.calls, op.self_time, op.longest, op.rate) == (3, 30, 10, 6)
    assert metrics(stream).memory[0].peak_bytes == 5


def test_a_keyframe_makes_up_for_missed_ticks():
    (op,) = metrics([hooks(0, 0, epoch=1), hooks(1, 3), hooks(4, 12, 77, epoch=1)]).ops
    assert (op.calls, op.longest, op.rate, op.histogram) == (12, 77, 6, {10: 12})


def test_totals_go_on_across_epochs():
    stream = [
        hooks(0, 0, epoch=1),
        hooks(1, 30),
        hooks(2, 5, epoch=2),
        hooks(3, 4),
        hooks(3, 9, epoch=2),
    ]
    assert metrics(stream).ops[0].calls == 34


def test_the_window_forgets_and_the_total_does_not():
    stream = [hooks(0, 0, epoch=1), hooks(1, 1000, 500), *(hooks(i, 2) for i in range(2, 40))]
    recent, total = metrics(stream, Period.RECENT).ops[0], metrics(stream).ops[0]
    assert (recent.calls, recent.longest, recent.rate) == (40, 10, 4)
    assert (total.calls, total.longest) == (1076, 500)


def test_a_tick_that_was_only_partly_covered_labels_its_ops_sampled():
    partial = Batch.of(0, START, [e.Tick(TICK, TICK // 10, 0), e.OpCalls(1, 0, 1, 1, 1, 1)])
    assert metrics([partial]).ops[0].is_sampled


def test_what_was_not_measured_is_unknown():
    report = json_report.build(Analysis.of(scene.opening()).snapshot(), [])
    assert report["memory"] == report["ops"] == []
    assert {(thread["busy"], thread["waiting"]) for thread in report["threads"]} == {(None, None)}
    assert report["processes"][0]["cpu"] is None


def test_growth_and_pools():
    recent = metrics(scene.batches(), Period.RECENT)
    assert formatting.growth(recent.memory[0].growth) == "▲ 6.00 MiB/s"
    assert [(group.name, group.threads, round(group.busy, 2)) for group in recent.groups] == [
        ("openmp", 3, 1.0),
        ("main", 1, 0.81),
        ("loader", 1, 0.0),
    ]


def test_a_level_that_only_wobbles_is_steady():
    level = time_series.TimeSeries()
    for index in range(20):
        level.add(index * TICK, 5000 if index == 3 else 1000)
    assert formatting.growth(level.growth(Period.RECENT, 20 * TICK)) == "steady"


def test_threads_that_come_and_go_do_not_pile_up():
    def brief_thread(tid):
        born = [e.Thread(tid, tid, "job", "job"), e.ThreadTimes(tid, 5, 0, 0, 0, "R")]
        return Batch.of(0, START + tid, [e.ProcessTimes(1, 1), e.ThreadEnded(tid - 1), *born])

    assert len(metrics(map(brief_thread, range(1, 1000))).threads) == 257


def test_a_history_is_bounded_and_keeps_its_peaks():
    peaks = time_series.TimeSeries(merge=max)
    for index in range(20_000):
        peaks.add(index, 99 if index == 1234 else 1)
    assert len(peaks.values(Period.TOTAL)) <= time_series.POINTS
    assert max(peaks.values(Period.TOTAL)) == 99
    assert set(peaks.values(Period.RECENT)) == {1}


@given(st.lists(strategies.batches, max_size=6))
def test_any_well_formed_events_give_reports(batches):
    snapshot = Analysis.of(batches).snapshot()
    json.dumps(json_report.build(snapshot, []), allow_nan=False)
    assert all(line.isprintable() for line in text_report.render(snapshot, []).split("\n"))


@given(st.integers(0, 10**15))
def test_figures_fit_their_columns(value):
    assert len(formatting.duration(value)) <= 7
    assert len(formatting.size(value)) <= 8
    assert len(formatting.number(value)) <= 7
