"""`liveprof tune`."""

import argparse
import csv
import json
import os
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest

from liveprof.cli.commands import tune
from liveprof.tuning import cores
from tests.support import models
from tests.support.commands import LIVEPROF, liveprof
from tests.support.target import script_of
from tests.support.terminal import Terminal
from tests.support.waiting import until

PROGRAM = (sys.executable, "-S", str(script_of("tunable")))
HEADER = ["inter_threads", "intra_threads", "tokens/s", "memory_used (in MB)"]


class StandIn:
    def __init__(self, folder):
        self._log = folder / "log"
        self._log.touch()

    def env(self, plan):
        return {**os.environ, "LOG": str(self._log), "PLAN": json.dumps(plan)}

    def tune(self, plan, *flags, arguments=(), env=(), stdin=""):
        words = ("tune", "--max-threads", 2, *flags, "--", *PROGRAM, *arguments)
        return liveprof(*words, env=self.env(plan) | dict(env), input=stdin)

    @property
    def runs(self):
        return [json.loads(line) for line in self._log.read_text().split("\n")[:-1]]

    @property
    def survivors(self):
        return [pid for run in self.runs for pid in run["pids"] if psutil.pid_exists(pid)]


@pytest.fixture
def stand_in(tmp_path):
    return StandIn(tmp_path)


def table(text):
    return list(csv.reader(text.splitlines()))


def speeds(text):
    return {f"{inter}x{intra}": speed for inter, intra, speed, _ in table(text)[1:]}


def tuned(*arguments):
    finished = liveprof("tune", *arguments, stdin=subprocess.DEVNULL)
    assert finished.returncode == 0, finished.stderr
    return finished


def test_a_translate_binary_gets_the_scripts_flags_and_gives_its_csv(stand_in):
    plan = {"1x2": [9999, 200.5], "2x1": ["1.5e+06"], "1x1": [100]}
    arguments = ("--model", "a b", "--log_profiling", "--beam_size", "1")
    finished = stand_in.tune(plan, arguments=arguments, stdin="▁a b\nc\n")
    header, *rows = table(finished.stdout)
    assert (finished.returncode, header) == (0, HEADER)
    assert [",".join(row[:3]) for row in rows] == ["1,2,200.5", "2,1,1500000.0", "1,1,100.0"]
    assert all(0 < int(row[3]) < 25 for row in rows)  # So liveprof's own is not in it.
    assert [run["stdin"] for run in stand_in.runs] == ["▁a b\nc\n"] * 7
    assert stand_in.runs[2]["arguments"] == [
        *("--model", "a b", "--beam_size", "1", "--inter_threads", "2", "--intra_threads", "1"),
        *("--log_throughput", "--device", "cpu"),
    ]
    assert "Recommended: --inter_threads 2 --intra_threads 1" in finished.stderr
    assert "told apart" not in finished.stderr


def test_stdin_is_left_alone_with_src(stand_in):
    stand_in.tune({}, "--max-threads", 1, arguments=["--src=text"], stdin="unread")
    assert [run["stdin"] for run in stand_in.runs] == ["", ""]


def test_a_pipe_that_stays_open_and_silent_does_not_hold_up_a_command(cleanup):
    progress, writing = os.pipe()
    cleanup.callback(os.close, progress)
    cleanup.callback(os.close, writing)
    command = ("sh", "-c", "cat; echo {intra}")
    finished = liveprof(
        "tune", "--max-threads", 1, "--pattern", "(.)", "--", *command, stdin=progress
    )
    assert speeds(finished.stdout) == {"1x1": "1.0"}
    assert "Nothing has come on stdin" in finished.stderr


def test_counts_go_into_arguments_and_environment_and_a_pattern_is_read(stand_in):
    finished = stand_in.tune(
        {"1x2": ["1,200"], "2x1": [30], "1x1": ["nan"]},
        *("--pattern", r"speed: (\S+) it/s"),
        arguments=("--inter_threads", "{inter}", '{"json": "$(x)"}'),
        env={"intra_threads": "{intra}"},
    )
    assert speeds(finished.stdout) == {"1x2": "1200.0", "2x1": "30.0", "1x1": "failed"}
    assert stand_in.runs[0]["arguments"] == ["--inter_threads", "1", '{"json": "$(x)"}']
    assert "'nan' is not a throughput" in finished.stderr


def test_close_contenders_are_rerun_in_turn_and_called_a_tie(stand_in):
    finished = stand_in.tune({"1x2": [1, 100, 104, 96, 102, 98], "2x1": [99], "1x1": [50]})
    order = [run["pair"] for run in stand_in.runs]
    rest = ["1x2", "2x1", "2x1", "1x2", "1x2", "2x1"]
    assert order == ["1x2", "1x2", "2x1", "1x1", "2x1", "1x2", "1x1", *rest]
    assert speeds(finished.stdout) == {"1x2": "100.0", "2x1": "99.0", "1x1": "50.0"}
    assert "(5 runs, 96 to 104)" in finished.stderr
    assert "No clear winner. These 2 cannot be told apart" in finished.stderr
    assert "--inter_threads 2 --intra_threads 1\n    99 tokens/s" in finished.stderr
    assert "Recommended" not in finished.stderr


def test_one_bad_run_does_not_lose_a_pair_the_sweep(stand_in):
    finished = stand_in.tune({"1x2": [100], "2x1": [30, 200], "1x1": [10]})
    assert "Recommended" not in finished.stderr
    assert "apart:\n  --inter_threads 2 --intra_threads 1" in finished.stderr


def test_failures_are_marked_rows_and_leave_nothing_running(stand_in):
    plan = {"1x3": ["fail"], "3x1": ["hang"], "1x2": ["crash"], "2x1": ["litter"]}
    finished = stand_in.tune(plan, "--max-threads", 3, "--timeout", 1.5)
    assert table(finished.stdout)[1:4] == [
        ["1", "3", "failed", ""],
        ["3", "1", "hung", ""],
        ["1", "2", "failed", ""],
    ]
    assert (finished.returncode, speeds(finished.stdout)["2x1"]) == (0, "7.0")
    assert all(text in finished.stderr for text in ("exit code 1", "signal 9", "no such model"))
    assert "went unranked: 1 × 3, 3 × 1, 1 × 2." in finished.stderr
    assert "\x1b" not in finished.stderr
    assert stand_in.survivors == []


def test_it_fails_if_every_trial_does():
    finished = liveprof("tune", "--max-threads", 1, "--", "./missing-{intra}", input="")
    assert "cannot run ./missing-1: No such file" in finished.stderr
    assert (finished.returncode, speeds(finished.stdout)) == (1, {"1x1": "failed"})
    assert "No trial succeeded" in finished.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_trial_outlives_it(stand_in, cleanup, number):
    process = subprocess.Popen(
        [*LIVEPROF, "tune", "--max-threads", "2", "--", *PROGRAM],
        env=stand_in.env({"1x2": [5], "2x1": ["hang"]}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
    )
    cleanup.callback(process.kill)
    until(lambda: len(stand_in.runs) == 3)
    assert len(stand_in.survivors) == 3
    process.send_signal(number)
    assert speeds(process.communicate()[0]) == ({"1x2": "5.0"} if number == signal.SIGTERM else {})
    until(lambda: not stand_in.survivors)


def test_a_terminal_shows_a_heat_map_and_ctrl_c_keeps_the_results(stand_in):
    plan = {"1x3": ["heavy"], "3x1": ["fail"], "1x2": [450], "2x1": ["hang"]}
    flags = ("--max-threads", 3, "--max-memory", "64MiB", "--", *PROGRAM, "--src", "text")
    with Terminal(*LIVEPROF, "tune", *flags, size=(80, 24), env=stand_in.env(plan)) as terminal:
        terminal.shows("*1,000!█", "450 ▄", "running", "trial (4/5): 2 × 1", "[bold]no such model")
        terminal.press("\x03")
        assert terminal.exit_status() == 0
        terminal.shows(
            *("1,2,450.0,", "*1,000!█", "Stopped early, after 3 pairs"),
            "Best so far: --inter_threads 1 --intra_threads 3",
            "Best under 64.0 MiB: --inter_threads 1 --intra_threads 2",
        )
    assert stand_in.survivors == []


def test_the_memory_of_workers_is_added_up():
    program = (
        "import os, time; pid = os.fork(); kept = b'x' * (60 << 20); time.sleep(2); "
        "pid and (os.wait(), print('rate', {inter}))"
    )
    flags = ("--max-threads", 1, "--pattern", r"rate (\d)")
    assert int(table(tuned(*flags, "--", sys.executable, "-c", program).stdout)[1][3]) >= 120


def test_clocks_are_locked_for_the_trials(driver):
    env = driver.env | {"CUDA_VISIBLE_DEVICES": "2"}
    command = ("sh", "-c", 'cat "$NVML_DOUBLE/2.clocks" # {intra}')
    flags = ("--lock-clocks", "--max-threads", 1, "--pattern", r"(\d+)")
    finished = liveprof("tune", *flags, "--", *command, env=env, input="")
    assert (speeds(finished.stdout), driver.clocks) == ({"1x1": "1980.0"}, {})


def test_a_ct2_model_needs_no_program():
    model = models.for_ctranslate2(models.T5)
    finished = tuned("--ct2", model, "--max-threads", 1, "--duration", 0.01)
    header, (_, _, speed, memory) = table(finished.stdout)
    assert header == HEADER
    assert float(speed) > 0
    assert int(memory) > Path(model, "model.bin").stat().st_size >> 20


def test_an_onnx_model_needs_no_program():
    finished = tuned("--onnx", models.minilm(), "--max-threads", 1, "--duration", 0.01)
    assert table(finished.stdout)[0][2] == "runs/s"
    assert float(speeds(finished.stdout)["1x1"]) > 0
    assert "attention_mask[1,128]" in finished.stderr
    assert "Recommended: inter_op_num_threads=1, intra_op_num_threads=1" in finished.stderr


def test_a_model_that_does_not_load_gives_the_engines_reason():
    finished = liveprof("tune", "--onnx", __file__, "--max-threads", 1)
    assert (finished.returncode, speeds(finished.stdout)) == (1, {"1x1": "failed"})
    assert "INVALID_PROTOBUF" in finished.stderr.partition("No trial succeeded")[2]
    assert "Traceback" not in finished.stderr


def test_the_probes_count_the_tokens_of_an_endless_program():
    model = models.for_ctranslate2(models.T5)
    command = (sys.executable, script_of("translating"), model, 1, "{intra}", "forever")
    finished = tuned("--max-threads", 1, "--duration", 0.1, "--", "env", *command)
    assert table(finished.stdout)[0] == HEADER
    assert float(speeds(finished.stdout)["1x1"]) > 0
    assert "check of the work" not in finished.stderr


def test_no_secret_of_the_command_or_the_environment_is_written(stand_in):
    secrets = {"arguments": ("--key", "hunter2", "{intra}"), "env": {"KEY": "hunter2{inter}"}}
    swept = stand_in.tune({"1x1": [5, 5, "fail"]}, "--pattern", r"speed: (\S+)", **secrets)
    refused = liveprof("tune", "--", "KEY=hunter2", "true", "{intra}")
    assert "Setting KEY" in swept.stderr
    assert "env KEY=..." in refused.stderr
    assert "hunter2" not in swept.stdout + swept.stderr + refused.stderr


def test_limits_are_refused_at_once(tmp_path):
    with pytest.raises(argparse.ArgumentTypeError, match="1024"):
        tune._threads("1025")
    with open(tmp_path / "sparse", "w+b") as stdin:
        stdin.truncate(2 << 30)
        assert "more than 1.00 GiB" in liveprof("tune", "--", "true", stdin=stdin).stderr


def test_cores_are_physical_and_within_affinity_and_quota(tmp_path):
    for cpu, siblings in enumerate(["0,2", "1,3", "0,2", "1,3"]):
        (folder := tmp_path / f"cpu{cpu}" / "topology").mkdir(parents=True)
        (folder / "thread_siblings_list").write_text(siblings)
    allowed = ({0, 1, 2, 3}, {0, 2}, {0, 1}, {7, 8, 9})
    assert [cores.count_physical(each, tmp_path) for each in allowed] == [2, 1, 2, 3]
    assert [cores.Cores(8, 4, quota).usable for quota in (None, 0.5, 2.5, 6)] == [4, 1, 2, 4]
    pinned = ("taskset", "-c", str(min(os.sched_getaffinity(0))), *LIVEPROF)
    words = ("tune", "--pattern", "(.)", "--", "echo", "{intra}")
    assert speeds(liveprof(*words, command=pinned, input="").stdout) == {"1x1": "1.0"}


def test_a_model_runs_in_a_python_that_has_only_the_engine(tmp_path):
    (packages := tmp_path / "packages").mkdir()
    for each in ("onnxruntime", "numpy", "numpy.libs"):
        (packages / each).symlink_to(Path(sysconfig.get_path("platlib"), each))
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH={packages} exec {sys.executable} -S "$@"\n')
    python.chmod(0o755)
    flags = ("--max-threads", 1, "--duration", 0.01, "--python", python)
    finished = tuned("--onnx", models.minilm(), *flags)
    assert (finished.returncode, "runs/s" in finished.stdout) == (0, True), finished.stderr
    finished = liveprof("tune", "--ct2", models.for_ctranslate2(models.T5), *flags)
    assert f"There is no ctranslate2 in {python}" in finished.stderr
    finished = liveprof("tune", "--onnx", models.minilm(), "--python", "true")
    assert "no Python 3.9" in finished.stderr
