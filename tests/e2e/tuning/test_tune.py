"""`liveprof tune`."""

import argparse
import csv
import json
import os
import signal
import struct
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof.cli import main
from liveprof.cli.commands import tune
from liveprof.tuning import cores, heat_map, schedule
from liveprof.tuning.benchmarks import ct2_folder, timing
from liveprof.tuning.grid import Grid, Pair
from liveprof.tuning.measure import output
from liveprof.tuning.results import Measurement, Results
from liveprof.tuning.sweep import Sweep
from liveprof.tuning.trial import workloads
from tests.support import models
from tests.support.commands import LIVEPROF, liveprof
from tests.support.target import FOLDER
from tests.support.terminal import Terminal
from tests.support.waiting import until

PROGRAM = (sys.executable, "-S", str(FOLDER / "tunable.py"))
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
    command = (sys.executable, FOLDER / "translating.py", model, 1, "{intra}", "forever")
    finished = tuned("--max-threads", 1, "--duration", 0.1, "--", "env", *command)
    assert table(finished.stdout)[0] == HEADER
    assert float(speeds(finished.stdout)["1x1"]) > 0
    assert "check of the work" not in finished.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name one thing"),
        ("--ct2 . --onnx x", "Name one thing"),
        ("--ct2 missing", "model.bin: No such file"),
        ("--onnx missing", "There is no file"),
        ("-- ./missing", "No such file or program"),
        ("-- /", "not an executable file"),
        ("-- A={intra} true", "put `env` in front"),
        ("--pattern (x) -- true", "every trial would be the same"),
        ("--pattern ( -- true {inter}", "not a regular expression"),
        ("--pattern x -- true {inter}", "needs a group"),
        ("--pattern (x) --duration 1 -- true {inter}", "runs to its end"),
        ("--measure steps -- true", "every trial would be the same"),
        ("--measure steps --pattern (x) -- true {inter}", "does not go with"),
        ("--measure command --duration 1 -- true {inter}", "Drop --duration"),
        ("--duration 5 --timeout 2 -- true {inter}", "must be longer"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(capsys, arguments, message):
    assert main(["tune", *arguments.split()]) != 0
    assert message in capsys.readouterr().err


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


def swept(grid, speed_of, results=None):
    results = results or Results()
    for turn in schedule.turns(grid, results, None, lambda _: False):
        if turn.counts:
            results.add(turn.pair, Measurement(speed_of(turn.pair), 1))
    return results


def test_many_cores_get_a_coarse_grid_that_is_refined():
    results = swept(Grid(64), lambda pair: 1 / (1 + abs(pair.inter - 4) + abs(pair.intra - 12)))
    assert results.ranked()[0].pair == (4, 12)
    assert len(results.rows) <= 32
    assert len(Grid(64, is_exhaustive=True).first_pass()) == 280


def test_a_steady_small_lead_is_told_apart():
    results = swept(Grid(2), {(1, 2): 100, (2, 1): 92, (1, 1): 10}.get)
    assert [len(row.runs) for row in results.ranked()] == [3, 3, 2]
    assert [row.pair for row in results.contenders()] == [(1, 2)]


@given(st.integers(1, 200), st.sampled_from([(True, True), (True, False), (False, True)]))
def test_a_sweep_stays_within_its_grid_and_reaches_both_ends(threads, varies):
    grid = Grid(threads, *varies)
    tried = set(swept(grid, lambda pair: pair.threads).rows)
    assert tried <= set(grid.every_pair())
    assert Pair(1, 1) in tried
    assert (Pair(threads, 1) in tried, Pair(1, threads) in tried) == varies or threads == 1


def test_a_large_heat_map_fits_and_keeps_the_best_in_sight():
    grid = Grid(96, is_exhaustive=True)
    sweep = Sweep(workloads.of_command(["true"], None, None), grid, None, None)
    swept(grid, lambda pair: 999_999 if pair == (5, 19) else pair.threads, sweep.results)
    lines = heat_map.draw(sweep, grid.first_pass(), None, 80, 15)
    assert len(lines) <= 15
    assert max(line.cell_len for line in lines) <= 80
    assert any(line.plain.split()[0] == "5" and "*999,999" in line.plain for line in lines)


def test_a_benchmark_counts_neither_of_its_first_two_calls():
    amounts = iter([10**12, 10**12])
    assert timing.measure(lambda: next(amounts, 0), 1, 0.01) == 0


def test_an_error_in_one_caller_ends_a_benchmark():
    results = iter([1] * 5)
    with pytest.raises(IndexError):
        timing.measure(lambda: [next(results, None) or [][0]][0], 3, 100)


@given(st.floats(1e-9, 1e15), st.sampled_from(["{}", "{:g}", "{:e}", "{:,.12f}"]))
def test_numbers_are_read_as_programs_print_them(value, style):
    assert output.throughput_in(style.format(value)) == pytest.approx(value, rel=1e-3)


@given(st.text("0123456789.,e+-_infa ٣", max_size=8))
def test_anything_else_is_no_throughput(text):
    value = output.throughput_in(text)
    assert value is None or 0 < value == float(text.replace(",", "")) < float("inf")
    assert output.throughput_in(f"{text},5") is None


@given(st.binary(), st.binary(), st.integers(1, 9))
def test_the_last_match_is_found_however_output_is_cut_up(before, after, size):
    data = before + b"\n<1>\r<2> <42>\n" + after.replace(b"<", b"")
    found = output.Output(output.compile_pattern(r"<(\d+)>"))
    for start in range(0, len(data), size):
        found.feed(data[start : start + size])
    found.finish()
    assert found.match[1] == "42"


@given(st.text("WhisperSpec2", min_size=1, max_size=30), st.binary(), st.integers(1, 30))
def test_a_models_header_is_read_only_if_it_is_whole(name, rest, cut):
    header = struct.pack("<IH", 6, len(name) + 1) + name.encode() + b"\0"
    assert ct2_folder.spec_in(header + rest) == name
    assert ct2_folder.spec_in(header[:-cut]) is None
    assert (ct2_folder.spec_in(rest) or "").encode() in rest
