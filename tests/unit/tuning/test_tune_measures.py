"""How `tune` turns counts and output into a rate."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof.tuning.grid import Pair
from liveprof.tuning.measure import output, same_work, work_log
from liveprof.tuning.measure.work_log import Progress, WorkLog, steady_rate


@given(
    st.floats(1e-3, 1e12),
    st.sampled_from(["{:,.4f}", "{:e}", "{}"]),
    st.sampled_from(["([0-9.]+) samples/s", r"(\d+) samples", r"rate: (\d+)"]),
)
def test_a_pattern_that_catches_a_part_of_a_number_gets_all_of_it(value, style, pattern):
    match = output.compile_pattern(pattern).search(f"7, rate: {style.format(value)} samples/s")
    assert output.throughput_in(output.number_at(match)) == pytest.approx(value, abs=1e-4, rel=1e-5)
    assert not output.is_a_time(match)


def log_of(counts, start=0):
    log = WorkLog()
    for second, done in enumerate(counts, start):
        log.add(Progress(second, done))
    return log


def test_loading_warm_up_and_shutdown_are_left_out_of_a_rate():
    loading, warm_up, shutdown = [0, 0, 2, 2, 2, 2], [3, 4, 6, 10], [95, 95, 95]
    rate = steady_rate([log_of([*loading, *warm_up, *range(20, 100, 10), *shutdown])])
    assert rate.value == 10


def test_slow_steps_are_timed_by_their_own_clock_and_not_by_the_ticks():
    log = WorkLog()
    for tick in range(24):
        done = int(tick * 0.5 / 1.3)
        log.add(Progress(tick * 0.5, done, done * 1.3))
    assert log.interval().rate == pytest.approx(1 / 1.3)
    assert log_of(tick // 2 for tick in range(20)).interval() is None


def test_processes_add_up_side_by_side_but_not_in_sequence():
    counts = range(0, 200, 10)
    assert steady_rate([log_of(counts), log_of(counts, 1)]).value == 20
    assert steady_rate([log_of(counts), log_of(counts, 50)]).value == 10


def test_the_time_in_which_a_worker_is_still_loading_is_left_out():
    alone, together = range(0, 600, 15), range(0, 120, 10)
    early = log_of([*alone, *(600 + done for done in together)])
    assert steady_rate([early, log_of(together, len(alone))]).value == 20


def test_no_rate_is_given_if_a_worker_would_be_missing_from_it():
    assert steady_rate([log_of(range(0, 200, 10)), log_of([0, 100])]) is None


def test_a_long_log_stays_small_and_still_skips_a_quarter():
    log = log_of(range(4000))
    assert len(log._working) <= work_log.MAX_POINTS
    assert log.interval().start == pytest.approx(1000, abs=50)


def test_scratch_space_for_threads_is_not_taken_for_a_larger_batch():
    def size(**bytes_by_op):
        return same_work.Size(bytes_by_op, 0.01, same_work.Inputs())

    one = size(mm=100, relu=100, add=50, attention=10, sqrt=900)
    assert same_work.growth(one, size(mm=105, relu=95, add=50, attention=640, sqrt=900)) is None
    assert same_work.growth(one, size(mm=200, relu=200, add=100, attention=20, sqrt=900)) == 2
    totals = [(Pair(2, 1), 50), (Pair(2, 1), 50), (Pair(1, 1), 100)]
    assert same_work.count_that_multiplies(totals, power=-1) == "{inter}"
    assert same_work.count_that_multiplies(totals) is None
