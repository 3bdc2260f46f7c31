"""`liveprof selftest`. To show that each check can fail, liveprof is made to report falsely."""

import os
import re
import signal
import subprocess
import sys

import pytest

from liveprof.selftest import bench, gpu_checks, host_checks, runner
from tests.support.commands import liveprof, patched_liveprof

# Its verdict is about speed, which no test may assert.
SPEED = gpu_checks.speed_afterwards.__doc__

# The tests beside these can slow them down past the limit of 3 minutes.
PATIENT = "from liveprof.selftest import runner; runner.TIME_LIMIT_SECONDS = 550"

# Every number becomes 1, every attach makes the workload print, and launches seem slow afterwards.
FAULTS = """
from liveprof.formats.reports import json_report
from liveprof.selftest import bench, gpu_checks, host_checks

def falsified(value):
    if isinstance(value, dict):
        return {key: falsified(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(falsified, value))
    return 0.5 if type(value) is float else value and 1 if type(value) is int else value

def attach_and_disturb(processes, *arguments, attach=bench.Monitor):
    with open(f"/proc/{processes[0].pid}/fd/2", "a") as stderr:
        stderr.write("disturbed")
    return attach(processes, *arguments)

def call(self, function, *arguments, call=bench.Child.__call__):
    is_slowed = function == "time_launches" and "disturbed" in self.output
    return call(self, function, *arguments) * 3 if is_slowed else call(self, function, *arguments)

json_report.build = lambda *arguments, build=json_report.build: falsified(build(*arguments))
bench.Monitor, bench.Child.__call__ = attach_and_disturb, call
host_checks.CYCLES = gpu_checks.CYCLES = 1
host_checks.STACKS_SECONDS = gpu_checks.TURNS_SECONDS = 1
"""


def selftest(command, python, driver):
    arguments, env = [*command, "selftest", "--python", python], driver.env | {"NULL_CUDA": "1"}
    return subprocess.run(arguments, env=env, capture_output=True, text=True)


def verdicts_in(output):
    """Without those of the engines that the null runtime's Python lacks."""
    output = re.sub(r"skipped +(JAX|llama).*", "", output)
    return {
        title: verdict for verdict, title in re.findall(r"^(pass|FAIL|skipped) +(.*)", output, re.M)
    }


@pytest.mark.timeout(600)
@pytest.mark.exhaustive
def test_every_check_passes_on_the_null_runtime(null_python, driver):
    finished = selftest(patched_liveprof(PATIENT), null_python, driver)
    verdicts = verdicts_in(finished.stdout)
    assert verdicts.pop(SPEED) != runner.SKIPPED
    assert [*verdicts.values()] == [runner.PASS] * (len(runner.CHECKS) - 3), finished.stdout


@pytest.mark.exhaustive
@pytest.mark.timeout(600)
def test_every_check_can_fail(null_python, driver):
    finished = selftest(patched_liveprof(PATIENT + FAULTS), null_python, driver)
    assert [*verdicts_in(finished.stdout).values()] == [runner.FAIL] * (len(runner.CHECKS) - 2), (
        finished.stdout
    )
    assert (
        finished.returncode,
        finished.stdout.count("but expected") >= len(runner.CHECKS) - 2,
    ) == (
        1,
        True,
    )


def test_a_python_without_torch_gets_the_checks_that_need_none(tmp_path):
    (python := tmp_path / "python").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    python.chmod(0o755)
    finished = liveprof("selftest", "--python", python)
    assert (finished.returncode, finished.stderr) == (0, ""), finished.stdout
    assert f"3 passed, 0 failed and {len(runner.CHECKS) - 3} skipped" in finished.stdout


def test_a_workload_that_dies_fails_one_check_and_not_the_next(monkeypatch):
    def kill_it(processes, *arguments):
        monkeypatch.undo()
        os.kill(processes[0].pid, signal.SIGKILL)
        return bench.Monitor(processes, *arguments)

    monkeypatch.setattr(bench, "Monitor", kill_it)
    with runner.bench_for(sys.executable) as own_bench:
        outcomes = [
            runner.outcome_of(each, own_bench)
            for each in (host_checks.harmlessness, host_checks.memory)
        ]
    assert [each.verdict for each in outcomes] == [runner.FAIL, runner.PASS]
    assert "the workload ended by SIGKILL" in outcomes[0].details[0]


@pytest.mark.parametrize(
    ("python", "message"), [("/missing", "no such program"), ("true", "cannot run")]
)
def test_what_is_no_python_is_refused(python, message):
    finished = liveprof("selftest", "--python", python)
    assert (finished.returncode > 0, message in finished.stderr) == (True, True)
