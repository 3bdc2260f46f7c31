"""Findings on real programs. They wait in real time, so they are watched side by side."""

import os
import re

import pytest

from tests.support import models
from tests.support.commands import LIVEPROF, Recording
from tests.support.system.cgroups import CpuGroup
from tests.support.target import line_of
from tests.support.terminal import Terminal
from tests.support.waiting import until
from tests.support.watching import Watching

SECOND = 10**9
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def current(report, kind):
    return [each for each in report["findings"] if each["kind"] == kind and each["current"]]


def await_finding(watching, kind):
    return current(watching.until(lambda report: current(report, kind)), kind)[0]


def assert_absent(target, kind):
    with Watching(target.pid) as watching:
        assert not current(watching.until(lambda report: report["duration"] > 6.5 * SECOND), kind)


@pytest.mark.exhaustive
def test_a_leak_is_named_with_its_line_and_clears_while_healthy_programs_show_nothing(start):
    names = ("idle", "bounded", "filling_cache", "growing_kv_cache", "loading", "warm_up")
    healthy = {start("faults", name, env=ONE_THREAD).pid: name for name in names}
    leaking = start("faults", "leak", env=ONE_THREAD)
    false_alarms = set()

    def has_run_for(seconds):
        report = others.report
        false_alarms.update(
            (healthy[each["pid"]], each["evidence"])
            for each in report["findings"]
            if each["kind"] != "noisy-neighbor"
        )
        return report["duration"] > seconds * SECOND

    with Watching(*healthy) as others, Terminal(*LIVEPROF, "attach", leaking.pid) as terminal:
        until(lambda: has_run_for(0) and "✖ leak" in terminal.text)
        terminal.press("6")
        terminal.shows("evidence", f"aten::clone at faults.py:{line_of('faults', 'the leak')}")
        screen = " ".join(terminal.text.replace("│", " ").split())
        assert re.search(r"like float32\[64,256\]. The \w+'s memory runs out in about", screen)
        leaking("switch", "bounded")
        until(lambda: has_run_for(22) and "leak, earlier" in terminal.text)
    assert false_alarms == set()


def test_starvation_names_the_setting_that_clears_it(start):
    def on_one_core(threads):
        prefix = ("taskset", "-c", str(min(os.sched_getaffinity(0))))
        env = {"OMP_NUM_THREADS": threads, "MKL_DYNAMIC": "false"}
        return start("faults", "multiply", prefix=prefix, env=env)

    with Watching(on_one_core("8").pid) as watching:
        finding = await_finding(watching, "starvation")
    assert finding["advice"] == "Set OMP_NUM_THREADS=1, or call torch.set_num_threads(1)."
    assert_absent(on_one_core("1"), "starvation")


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="on one core, OpenMP does not spin")
@pytest.mark.parametrize("engine", ["pytorch", "ctranslate2", "ctranslate2 with MKL"])
@pytest.mark.exhaustive
def test_spinning_names_the_setting_that_clears_it(start, engine):
    def started(policy):
        env = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": policy}
        if engine == "pytorch":
            return start("faults", "now_and_then", env=env)
        env["CT2_USE_MKL"] = "1" if "MKL" in engine else "0"  # Or the CPU's maker would decide.
        return start(
            "translating", models.for_ctranslate2(models.T5), "1", "2", "now and then", env=env
        )

    cured = started("passive")
    with Watching(cured.pid) as other, Watching(started("active").pid) as watching:
        finding = await_finding(watching, "spinning")
        assert not current(
            other.until(lambda report: report["duration"] > 6.5 * SECOND), "spinning"
        )
    assert finding["advice"] == "Set OMP_WAIT_POLICY=passive."


@pytest.mark.slow
def test_a_quota_is_named_and_raising_it_clears_that(start, cleanup):
    group = CpuGroup(cleanup, cores=0.2)
    group.add(target := start("faults", "multiply", env=ONE_THREAD))
    with Watching(target.pid) as watching:
        finding = await_finding(watching, "cpu-throttled")
    assert ("quota of 0.2 cores" in finding["evidence"], finding["advice"][:20]) == (
        True,
        "Raise the quota to 1",
    )
    group.allow(1.1)
    assert_absent(target, "cpu-throttled")


@pytest.mark.slow
def test_a_slowdown_says_when_and_that_the_shapes_grew_and_clears(start):
    target = start("faults", "multiply", env=ONE_THREAD)
    with Watching(target.pid) as watching:
        watching.until(lambda report: report["duration"] > 6 * SECOND)
        target("switch", "multiply", 2048)
        evidence = await_finding(watching, "slowdown")["evidence"]
        target("switch", "multiply", 64)
        watching.until(lambda report: not current(report, "slowdown"))
    assert re.match(
        r"step has been [\d.]+ times slower since [\d:]{8} UTC: .* aten::mm slowed", evidence
    )
    assert "Its inputs grew 7.2 times" in evidence


@pytest.mark.slow
def test_a_gpu_that_is_hot(start, driver):
    target = start("on_gpu", driver.libraries, "none")
    target("use", 0)
    driver["3.throttles"] = 0x20
    with Recording(target.pid, env=driver.env) as recording:
        report = recording.until(lambda report: current(report, "gpu-throttled"))
        driver["3.throttles"] = 0
        recording.until(lambda report: not current(report, "gpu-throttled"))
    assert "(heat): 1,200 of 1,980 MHz" in current(report, "gpu-throttled")[0]["evidence"]
