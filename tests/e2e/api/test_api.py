"""The Python API, in real programs."""

import signal
import subprocess
import sys

import pytest

import liveprof
from liveprof.attach.inject.ptrace import Tracee
from tests.support.commands import Recording, by_name, calls
from tests.support.files import report_of
from tests.support.target import Target
from tests.support.waiting import until
from tests.support.watching import Watching


@pytest.fixture(scope="module")
def target():
    """One for all, which also shows that the profiler can be used again and again."""
    with Target("api") as program:
        yield program
        assert program.finish() == (0, "")


def span_calls(report):
    return {(span["kind"], span["name"]): span["calls"] for span in report["spans"]}


def test_a_block_is_counted_exactly_and_can_report_on_the_way(target):
    so_far, whole, text = target("profile_block")
    assert (calls(so_far)["aten::neg"], calls(whole)["aten::neg"]) == (3, 7)
    assert whole["memory"][0]["allocations"] == 2 + 7
    assert "aten::neg" in text


def test_an_engine_imported_inside_the_block_is_seen_from_its_first_op(start):
    assert calls(start("api", "late")("import_inside"))["aten::neg"] == 5


def test_a_window_of_steps(target, tmp_path):
    target("run_steps", 2, 4, str(tmp_path / "run.mcap"))
    report = report_of(tmp_path / "run.mcap")
    assert (report["complete"], calls(report)["aten::neg"]) == (True, 4 + 8)
    assert span_calls(report) == {("step", "step"): 2, ("span", "body"): 2}


def test_the_switch(target):
    report = target("switch", [False, True, True, False, True])
    assert calls(report)["aten::neg"] == 2 + 4 + 16
    assert span_calls(report) == {("step", "step"): 3}


def test_spans_of_every_kind(target):
    results, report = target("profile_spans")
    assert results == target("use_spans") == [42, [0, 1, 2], ["rested", "rested"], "double"]
    spans = by_name(report["spans"])
    counts = {name: span["calls"] for name, span in spans.items()}
    assert counts == {"fails": 1, "function": 1, "generator": 1, "coroutine": 2}
    assert spans["coroutine"]["total"] >= 2 * 50_000_000
    assert min(spans["coroutine"]["history"]) >= 50_000_000
    assert report["ops"] == []


def test_one_span_may_be_shared_and_a_needless_switch_changes_nothing(target):
    spans = by_name(target("share_a_span")["spans"])
    assert (spans["shared"]["calls"], spans["stacked"]["calls"]) == (2, 1)
    assert spans["shared"]["total"] >= 200_000_000
    assert spans["step"]["total"] >= 150_000_000


def test_our_threads_take_no_signal_that_the_program_waits_for(start):
    assert start("api", "late")("wait_for_a_signal") == signal.SIGTERM


def test_a_multiprocessing_worker_finishes_its_recording(target, tmp_path):
    target("record_in_a_worker", str(tmp_path / "run.mcap"))
    report = report_of(tmp_path / "run.mcap")
    assert (report["complete"], calls(report)["aten::neg"]) == (True, 4)


def test_our_failure_does_not_replace_the_programs_exception(start, tmp_path):
    assert start("api", "late")("raise_with_a_full_disk", str(tmp_path / "run.mcap")) == "caught"


def test_a_recording_that_cannot_be_written_is_reported_at_exit(start, tmp_path):
    program = start("api", "late")
    program("start_with_a_full_disk", str(tmp_path / "run.mcap"))
    status, printed = program.finish()
    assert (status, printed.startswith("liveprof: Recording to")) == (0, True)


def test_a_span_nested_in_itself_counts_once_in_its_total(target):
    elapsed, report = target("nest_spans")
    span = by_name(report["spans"])["same"]
    assert (span["calls"], 50_000_000 <= span["total"] <= elapsed) == (2, True)


def test_starting_twice_stopping_twice_and_exceptions(target):
    seen, first, second = target("misuse")
    assert seen == ["liveprof is already running. Call liveprof.stop() first.", "the program's own"]
    assert (calls(first)["aten::neg"], calls(second)["aten::neg"]) == (2, 3)


def test_a_forked_child_leaves_the_parents_profile_alone_and_may_start_its_own(start, tmp_path):
    program = start("api")
    assert program("fork", str(tmp_path / "parent"), str(tmp_path / "child")) == 0
    parent, child = report_of(tmp_path / "parent"), report_of(tmp_path / "child")
    assert (parent["complete"], calls(parent)["aten::neg"]) == (True, 2)
    assert (child["complete"], calls(child)["aten::neg"]) == (True, 7)
    assert program.finish() == (0, "")


def test_a_process_that_called_start_is_attached_to_without_ptrace(start):
    program = start("api")
    program("start_idle")
    assert not program("has_sinks")
    tracee = Tracee(program.pid)  # Now nobody else can trace it.
    with Recording(program.pid) as recording:
        program("work", 6)
        program("use_spans")
    tracee.detach()
    assert calls(recording.report)["aten::neg"] == 6
    assert span_calls(recording.report)["span", "coroutine"] == 2
    until(lambda: not program("has_sinks"))


def test_an_interrupt_at_any_line_leaves_no_profiler_behind(start, tmp_path):
    assert start("api", "late")("interrupt_everywhere", str(tmp_path)) > 50
    assert all(report_of(path)["complete"] for path in tmp_path.glob("*.mcap"))


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="steps must be a range"):
        liveprof.start(steps=(1, 2))
    with pytest.raises(TypeError, match="a span needs a name"):
        liveprof.span(len)(len)


def test_the_ct2_report_warns_of_launch_times_in_the_words_of_the_api(gpu_drivers):
    program = (
        "import ctypes, sys, liveprof; ctypes.CDLL(sys.argv[1])\n"
        "with liveprof.profile() as profile: profile.report('ct2')"
    )
    command = [sys.executable, "-c", program, gpu_drivers / "libcuda.so.1"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "For more, add kernels=True." in finished.stderr


def test_another_viewer_does_not_widen_a_window_of_steps(target, tmp_path):
    with Recording(target.pid) as other:
        target("run_steps", 2, 4, str(tmp_path / "run.mcap"))
    report = report_of(tmp_path / "run.mcap")
    assert (calls(report)["aten::neg"], calls(other.report)["aten::neg"]) == (4 + 8, 63)
    assert span_calls(report) == {("step", "step"): 2, ("span", "body"): 2}


def test_a_profiler_that_does_not_collect_leaves_another_viewers_budget_alone(start):
    target = start("api")
    target("start_without_collecting")
    with Watching(target.pid, budget=0.1) as watching:
        until(
            lambda: (
                target("work", 50_000) or any(not row["exact"] for row in watching.report["memory"])
            )
        )
