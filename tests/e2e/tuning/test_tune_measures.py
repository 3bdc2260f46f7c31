"""What `liveprof tune` ranks by, and when it refuses to rank."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof import faults
from liveprof.analysis.model.basics import Period
from liveprof.cli import main
from liveprof.monitor.launch import helper_process
from liveprof.monitor.monitor import Monitor
from liveprof.tuning.grid import Pair
from liveprof.tuning.measure import hook_meter, output, same_work, work_log
from liveprof.tuning.measure.meters import Meter
from liveprof.tuning.measure.work_log import Progress, WorkLog, steady_rate
from liveprof.tuning.trial import keeper
from tests.support import models
from tests.support.target import FOLDER

BATCHES = (sys.executable, FOLDER / "batches.py")
ENDLESS = ("--max-threads", 2, "--duration", 0.1)
STEPS = "import liveprof, time\nfor _ in range({}): liveprof.step(); time.sleep({})"


@pytest.fixture
def tune(capfd, monkeypatch):
    """Runs it in this process, so that a test can plant a fault or shorten a wait."""
    monkeypatch.setattr("sys.stdin", None)
    monkeypatch.setattr("liveprof.cli.interruption.signal.signal", lambda *_: None)

    def run(*arguments):
        return main(["tune", *map(str, arguments)]), *capfd.readouterr()

    return run


@pytest.fixture
def first_pass_only(monkeypatch):
    monkeypatch.setattr("liveprof.tuning.schedule.MAX_ROUNDS", 0)


@pytest.fixture
def trials(monkeypatch):
    """The last snapshot of each trial."""
    snapshots, close = [], Monitor.close
    monkeypatch.setattr(Monitor, "close", lambda it: (close(it), snapshots.append(it.snapshot())))
    return snapshots


def assert_refused(result, *causes):
    status, table, said = result
    assert (status, table) == (2, ""), said
    assert all(text in said for text in ("Cannot rank", *causes)), said
    assert "Recommended" not in said


def test_ops_are_no_measure(tune, monkeypatch):
    monkeypatch.setattr(hook_meter, "SEARCH_SECONDS_OF_OPS", 1)
    result = tune(*ENDLESS, "--", *BATCHES, "inference", "split", "{inter}")
    assert_refused(result, "no steps, tokens or runs", "liveprof.step()", "--pattern")


def test_the_whole_command_is_timed_only_on_request(tune):
    command = ("--max-threads", 1, "--", "sleep", "0.{intra}")
    assert_refused(tune(*command), "--measure command")
    status, table, _ = tune("--measure", "command", *command)
    header, row = (line.split(",") for line in table.splitlines())
    assert (status, header[2]) == (0, "commands/s")
    assert 0 < float(row[2]) <= 10


def test_too_little_work_is_refused(tune):
    result = tune("--max-threads", 1, "--", sys.executable, "-c", STEPS.format(4, 0.5), "{intra}")
    assert_refused(result, "too few steps")


def test_a_pair_that_cannot_be_timed_is_not_passed_over(tune):
    program = STEPS.format("40 if {intra} == 2 else 4", 0.1)
    assert_refused(tune("--max-threads", 2, "--", sys.executable, "-c", program), "At 1 × 1")


def test_steps_of_a_split_batch_are_ranked_with_no_hooks_on(tune, trials, first_pass_only):
    status, table, said = tune(*ENDLESS, "--", *BATCHES, "inference", "split", "{inter}", "mark")
    assert (status, table.split(",")[2]) == (0, "steps/s"), said
    seen = [each.rows(Period.TOTAL, lambda f: [*f.ops, *f.op_memory]) for each in trials]
    assert list(map(bool, seen)) == [True, True, False, False]


def test_an_unchanged_training_script_is_ranked_by_its_optimizer(tune, trials, first_pass_only):
    status, table, said = tune(*ENDLESS, "--", *BATCHES, "training", "same", "{intra}")
    assert (status, table.split(",")[2]) == (0, "optimizer steps/s"), said
    assert not trials[-1].rows(Period.TOTAL, lambda metrics: metrics.op_memory)
    assert trials[-1].processes[-1].is_sampled


def test_runs_are_ranked_whether_or_not_nodes_run_in_parallel(tune, trials, first_pass_only):
    status, table, said = tune(*ENDLESS, "--", *BATCHES, models.minilm(), "parallel", "{inter}")
    assert (status, table.split(",")[2]) == (0, "runs/s"), said
    assert not trials[-1].rows(Period.TOTAL, lambda metrics: metrics.ops)


@pytest.mark.parametrize(
    ("arguments", "unit"),
    [
        ("inference grow {inter} mark", "steps"),
        ("training grow {inter}", "optimizer-steps"),
        ("onnx split {inter}", "runs"),
    ],
)
def test_units_whose_size_depends_on_a_count_are_refused(tune, arguments, unit):
    words = [models.minilm() if word == "onnx" else word for word in arguments.split()]
    assert_refused(tune(*ENDLESS, "--", *BATCHES, *words), "times as many", f"--measure {unit}.")


def test_the_user_can_vouch_for_a_unit(tune, first_pass_only):
    command = (*BATCHES, "inference", "grow", "{inter}", "mark")
    status, table, said = tune(*ENDLESS, "--measure", "steps", "--", *command)
    assert (status, len(table.splitlines())) == (0, 3), said


def test_a_job_that_is_cut_into_more_steps_is_refused_with_no_tensors_to_go_by(tune):
    program = STEPS.format("30 * {inter}", "0.1 / {inter}") + "\ntime.sleep(1)"
    result = tune("--max-threads", 2, "--", sys.executable, "-c", program)
    assert_refused(result, "their number is multiplied by {inter}")


@pytest.mark.parametrize(
    ("pattern", "script", "cause"),
    [
        (r"took (\d+)", "echo took {inter}0 ms", "found a time, 20"),
        (r"(\d+)s", "echo {inter}s/it", "found a time, 2"),
        (r"(\d+) it/s", "seq -f '%g0 it/s' {inter}", "grows with {inter}"),
    ],
)
def test_a_pattern_that_is_not_the_total_throughput_is_refused(tune, pattern, script, cause):
    assert_refused(tune("--max-threads", 2, "--pattern", pattern, "--", "sh", "-c", script), cause)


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


ECHO = ("--max-threads", 2, "--pattern", r"(\d)", "--", "echo", "{intra}")


def assert_our_fault(result, cause):
    status, _, said = result
    assert status == 1
    assert cause in said.partition("a fault in liveprof itself")[2], said
    assert "Recommended" not in said


def test_an_exception_in_the_keeper_ends_the_sweep_and_keeps_the_figures(
    tune, tmp_path, monkeypatch
):
    source = Path(keeper.__file__).read_text()
    planted = source.replace("    peak = ", "    assert command[1] != '1', 'planted'\n    peak = ")
    (tmp_path / "keeper.py").write_text(planted)
    monkeypatch.setattr(keeper, "__file__", str(tmp_path / "keeper.py"))
    assert_our_fault(result := tune(*ECHO), "AssertionError: planted")
    assert result[1].splitlines()[1].startswith("1,2,2.0,")


@pytest.mark.parametrize("name", ["KILL", "TERM"])
def test_a_killed_keeper_is_not_held_against_the_pair(tune, name):
    script = f"echo 5; [ {{intra}} = 1 ] || {{ kill -{name} $PPID; sleep 100; }}"
    status, _, said = tune(*ECHO[:5], "sh", "-c", script)
    assert status == 1
    assert "helper process was killed" in said
    assert "Recommended" not in said


def test_an_exception_in_any_thread_ends_the_sweep(tune, monkeypatch):
    def stop(_):
        faults.start_thread("planted", os.listdir, "/planted").join()

    monkeypatch.setattr(Meter, "stop", stop)
    assert_our_fault(tune(*ECHO), "FileNotFoundError")


def test_an_exception_in_the_monitor_ends_even_an_endless_trial(tune, monkeypatch):
    monkeypatch.setattr(
        "liveprof.monitor.process.process_monitor.ProcessMonitor._watch_program",
        lambda *_: {}["planted"],
    )
    assert_our_fault(tune("--max-threads", 1, "--", "sleep", "100{intra}"), "planted")


def test_an_exception_in_a_benchmark_is_not_blamed_on_the_model(tune, monkeypatch):
    planted = helper_process._PROGRAM.replace(
        "sys.exit", "main.__globals__['_made_up'] = int; sys.exit"
    )
    monkeypatch.setattr(helper_process, "_PROGRAM", planted)
    assert_our_fault(tune("--onnx", models.minilm(), "--max-threads", 1), "TypeError")
