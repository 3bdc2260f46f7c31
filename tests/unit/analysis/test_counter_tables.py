"""A counter's totals, window and keyframes follow from its declaration alone."""

from typing import NamedTuple

import pytest

from liveprof.analysis.analysis import Analysis
from liveprof.analysis.diff.comparison import compare
from liveprof.analysis.diff.measures import Measures
from liveprof.analysis.model.basics import Period
from liveprof.protocol import merging
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.schema import HOOKS_SCOPE, SCHEMAS, Rule, counter
from tests.support.made_up.scene import START, TICK


class Stalls(NamedTuple):
    queue: str
    stalls: int
    longest: int


@pytest.fixture(autouse=True)
def _declared():
    counter("stalls", key=("queue",), compared={"stalls": "stalls"}, longest=Rule.MAX)(Stalls)
    yield
    del SCHEMAS[Stalls]


def tick(index, *events):
    return Batch.of(0, START + index * TICK, [e.Tick(TICK, TICK, 0), *events])


def figures(analysis, period):
    counters = analysis.snapshot().processes[0].metrics[period].counters
    return counters.by_key(Stalls, "stalls"), counters.by_key(Stalls, "longest")


TICKS = [tick(index, Stalls("a", 2, 100 - index), Stalls("b", 0, 0)) for index in range(1, 31)]


def test_totals_and_the_window():
    analysis = Analysis.of(TICKS)
    assert figures(analysis, Period.TOTAL) == ({"a": 60}, {"a": 99})
    assert figures(analysis, Period.RECENT) == ({"a": 40}, {"a": 89})


def test_a_counter_that_was_never_sent_is_unknown_and_not_zero():
    for events, expected in (
        ((), None),
        ((Stalls("a", 0, 0),), 0),
        ((Stalls("a", None, 0),), None),
    ):
        (process,) = Analysis.of([tick(1, *events)]).snapshot().processes
        assert process.metrics[Period.TOTAL].counters.sum_if_known(Stalls, "stalls") == expected


def test_merged_ticks_and_repeated_keys():
    expected = ({"a": 4}, {"a": 99})
    assert figures(Analysis.of([merging.merged(*TICKS[:2])]), Period.TOTAL) == expected
    twice = tick(1, Stalls("a", 1, 99), Stalls("a", 3, 5))
    assert figures(Analysis.of([twice]), Period.TOTAL) == expected


def test_a_checkpoint_keeps_the_totals_and_a_keyframe_starts_from_zero():
    analysis = Analysis.of(TICKS)
    assert figures(Analysis.of(analysis.checkpoint()), Period.TOTAL) == ({"a": 60}, {"a": 99})
    assert figures(Analysis.of(analysis.keyframes()), Period.TOTAL) == ({}, {})


def test_a_later_keyframe_restores_what_was_missed():
    opening = tick(0, e.Keyframe(HOOKS_SCOPE, 1), Stalls("a", 1000, 500))
    later = tick(9, e.Keyframe(HOOKS_SCOPE, 1), Stalls("a", 1010, 500))
    assert figures(Analysis.of([opening, TICKS[0], later]), Period.TOTAL) == ({"a": 10}, {"a": 99})


@pytest.mark.parametrize(("before", "expected"), [(1, 2.0), (0, 0.0), (None, None)])
def test_diff_compares_rates_and_tells_zero_from_unknown(before, expected):
    def run(ticks, stalls):
        events = (e.ProcessTimes(TICK, 0), Stalls("a", stalls, 0))
        return Measures([Analysis.of(tick(index, *events) for index in range(ticks)).snapshot()])

    (change,) = compare(run(10, before), run(30, 3), "run").tables["counters"]
    assert (change.name, change.subject, change.verdict) == ("stalls", "second", "unsure")
    assert (change.before, change.after) == (pytest.approx(expected), pytest.approx(6))
