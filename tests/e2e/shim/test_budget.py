"""Sampling, on a program that does little but dispatch. How fast it runs is for the benchmarks."""

import pytest

from liveprof.analysis.model.basics import Period
from liveprof.formats.reports import text_report
from tests.support.commands import LIVEPROF, Recording, by_name, calls, liveprof
from tests.support.target import line_of
from tests.support.terminal import Terminal
from tests.support.waiting import until
from tests.support.watching import Watching

SECOND = 10**9


def samples_tensors(watching):
    return watching.monitor.snapshot().processes[0].metrics[Period.RECENT].has_sampled_tensors


def for_seconds(watching, seconds):
    return watching.until(lambda report: report["duration"] > seconds * SECOND)


def test_sampled_tensors_are_scaled_and_labelled(start):
    target = start("busy")
    target("switch", "mix")
    with Watching(target.pid, budget=1) as watching:
        for_seconds(watching, 5)
    report = watching.report
    (process,), counted = report["processes"], calls(report)
    assert (process["coverage"], report["memory"][0]["exact"]) == (1, False)
    assert process["cost"] > 0
    made = counted["aten::add"] + counted["aten::neg"] + counted["aten::mm"]
    assert report["memory"][0]["allocations"] == pytest.approx(made, rel=0.1)
    assert "from a sample" in text_report.render(watching.monitor.snapshot(), [])


def test_no_freed_tensor_stays_live(start):
    target = start("busy")
    with Watching(target.pid, budget=0.5) as watching:
        until(lambda: samples_tensors(watching))
        target("switch", "churn")
        watching.until(lambda report: report["memory"][0]["live_bytes"] > 4 << 20)
        target("let_go")
        # One of the adds may be in hand, and stand for up to 255.
        watching.until(lambda report: report["memory"][0]["live_bytes"] <= 255 * 4)


@pytest.mark.parametrize("size", ["small", "large"])
@pytest.mark.slow
def test_a_leak_still_names_its_op_and_line(start, size):
    target = start("busy")
    with Watching(target.pid, budget=2) as watching:
        until(lambda: samples_tensors(watching))
        target("switch", f"leak_{size}")
        site = f"aten::clone at busy.py:{line_of('busy', f'the {size} leak')}"
        until(lambda: site in str(watching.report["findings"]), 90, lambda: watching.report, 0.2)
        assert samples_tensors(watching)


def test_a_quiet_program_is_counted_exactly(start):
    target = start("timed_ops")
    with Recording(target.pid, "--budget", 2) as recording:
        target("take_naps", 300, 0.002)
    nap = by_name(recording.report["ops"])["test::nap"]
    assert (nap["calls"], nap["sampled"], recording.report["memory"][0]["exact"]) == (
        300,
        False,
        True,
    )


def test_an_exact_viewer_or_a_capture_ends_the_sampling_while_it_lasts(start):
    target = start("busy")
    with Terminal(*LIVEPROF, "attach", target.pid) as terminal:
        terminal.shows("~ sampled", "cost ")
        with Recording(target.pid, "--duration", 1) as exact:
            exact.wait()
        with Recording(target.pid, "--budget", 1, "--capture", 0.3, "--duration", 1) as captured:
            captured.wait()
    assert not any(op["sampled"] for op in exact.report["ops"])
    assert exact.report["memory"][0]["exact"]
    assert captured.report["captures"][0]["calls"] > 1000


@pytest.mark.parametrize("flags", [["0"], ["101"], ["x"], ["2", "--exact"]])
def test_a_budget_that_makes_no_sense_is_refused(flags):
    finished = liveprof("attach", 1, "--budget", *flags)
    assert (finished.returncode, "--budget" in finished.stderr) == (2, True)
