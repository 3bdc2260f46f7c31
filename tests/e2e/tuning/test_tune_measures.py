"""What `liveprof tune` ranks by, and when it refuses to rank."""

import os
import sys
from pathlib import Path

import pytest

from liveprof import faults
from liveprof.analysis.model.basics import Period
from liveprof.cli import main
from liveprof.monitor.monitor import Monitor
from liveprof.tuning.measure import hook_meter
from liveprof.tuning.measure.meters import Meter
from liveprof.tuning.trial import keeper, workloads
from tests.support import models
from tests.support.target import script_of

BATCHES = (sys.executable, script_of("batches"))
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


@pytest.mark.exhaustive
def test_steps_of_a_split_batch_are_ranked_with_no_hooks_on(tune, trials, first_pass_only):
    status, table, said = tune(*ENDLESS, "--", *BATCHES, "inference", "split", "{inter}", "mark")
    assert (status, table.split(",")[2]) == (0, "steps/s"), said
    seen = [each.rows(Period.TOTAL, lambda f: [*f.ops, *f.op_memory]) for each in trials]
    assert list(map(bool, seen)) == [True, True, False, False]


@pytest.mark.exhaustive
def test_an_unchanged_training_script_is_ranked_by_its_optimizer(tune, trials, first_pass_only):
    status, table, said = tune(*ENDLESS, "--", *BATCHES, "training", "same", "{intra}")
    assert (status, table.split(",")[2]) == (0, "optimizer steps/s"), said
    assert not trials[-1].rows(Period.TOTAL, lambda metrics: metrics.op_memory)
    assert trials[-1].processes[-1].is_sampled


@pytest.mark.exhaustive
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
@pytest.mark.exhaustive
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
    planted = workloads._BENCHMARK.replace("main(*", "main.__globals__['_made_up'] = int; main(*")
    monkeypatch.setattr(workloads, "_BENCHMARK", planted)
    assert_our_fault(tune("--onnx", models.minilm(), "--max-threads", 1), "TypeError")
