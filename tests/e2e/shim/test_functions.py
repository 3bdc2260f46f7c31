"""`--function`, and Python stacks."""

import os
import pickle
import sys

import pytest

from liveprof.linux import proc
from tests.support.commands import LIVEPROF, Recording, by_name, liveprof
from tests.support.files import report_of
from tests.support.system.pythons import answer_of, each_python
from tests.support.target import FOLDER, line_of, script_of
from tests.support.terminal import Terminal
from tests.support.waiting import until
from tests.support.watching import Watching

NAMES = [
    "handle",
    "stream",
    "fetch",
    "fail",
    "Service.greet",
    "Service.version",
    "counter",
    "cached",
    "decorated",
    "ticks",
    "examine",
]


def timing(*names):
    return [word for name in names for word in ("--function", f"__main__:{name}")]


@each_python
def test_functions_of_every_kind_are_timed_and_behave_the_same(start, python):
    target = start("handlers", python=python)
    expected = target("call_all"), target("observe")
    with Recording(target.pid, *timing(*NAMES, "crunch")) as recording:
        assert not target("is_untouched")
        assert (target("call_all"), target("observe")) == expected
        running, awaiting = target("crunch_twice_and_cancel_a_fetch")
    spans = by_name(recording.report["spans"])
    counts = {name: spans[f"__main__:{name}"]["calls"] for name in NAMES}
    assert counts == dict.fromkeys(NAMES, 1) | {"handle": 2, "fetch": 4}
    assert spans["__main__:handle"]["total"] >= 40_000_000
    assert spans["__main__:fetch"]["total"] >= 60_000_000
    raised = {name: row["exceptions"] for name, row in spans.items() if row["exceptions"]}
    assert raised == {"__main__:fail": 1, "__main__:crunch": 1}
    crunch = spans["__main__:crunch"]
    assert (crunch["running"], crunch["awaiting"]) == pytest.approx((running, awaiting), rel=0.15)
    assert spans["__main__:handle"]["awaiting"] == 0
    until(lambda: target("is_untouched"))
    assert target.finish() == (0, "")


@each_python
def test_a_fork_gives_no_warning_and_a_child_that_is_not_followed_keeps_nothing(start, python):
    target = start("handlers", python=python)
    with Watching(target.pid, functions=("__main__:handle",)) as recording:
        until(lambda: len(proc.tids(target.pid)) == 2)
        assert [target("is_untouched_in_a_child") for _ in range(3)] == [True] * 3
        target("call_all")
    assert [span["calls"] for span in recording.report["spans"]] == [2]
    assert target.finish() == (0, "")


@each_python
def test_a_function_is_timed_once_for_two_viewers_and_until_the_last_is_killed(start, python):
    target = start("handlers", python=python)
    arguments = (target.pid, *timing("handle"))
    with Recording(*arguments) as first, Recording(*arguments) as second:
        target("call_all")
        first.stop()
        target("call_all")
        second.until(lambda report: [span["calls"] for span in report["spans"]] == [4])
        second.process.kill()
        second.process.wait()
    assert [span["calls"] for span in first.report["spans"]] == [2]
    until(lambda: target("is_untouched"))


def test_a_timed_function_can_be_pickled_by_value(start):
    target = start("handlers")
    with Recording(target.pid, *timing("handle")):
        pickled = bytes.fromhex(target("pickled"))
    assert b"liveprof" not in pickled.replace(os.fsencode(FOLDER), b"")
    assert pickle.loads(pickled)(4, 0) == (8, (), {})


def test_a_timed_function_can_still_be_compiled(start):
    target = start("crowds")
    with Recording(target.pid, *timing("activate")) as recording:
        assert target("compile_and_script") == [1, 1, 1]
    assert [span["calls"] for span in recording.report["spans"]] == [1]


@each_python
def test_a_loading_module_is_timed_from_its_first_call_and_recursion_counts_once(start, python):
    if answer_of(python, "'t' in sys.abiflags") == "True":
        pytest.skip("a free-threaded Python's functions are only found once they are defined")
    target = start("early_calls", python=python)
    with Recording(target.pid, *timing("work")) as recording:
        elapsed = target("go on")
    (span,) = recording.report["spans"]
    assert span["calls"] == 20
    assert 50_000_000 <= span["total"] <= elapsed * 1.0001
    assert "may be missing" not in recording.messages


def test_spawned_workers_are_timed_from_their_first_call_with_no_false_notice(tmp_path):
    flags = ("-o", tmp_path / "run.mcap", *timing("negate"))
    assert liveprof("run", *flags, "--", sys.executable, script_of("spawning")).returncode == 0
    report = report_of(tmp_path / "run.mcap")
    assert [span["calls"] for span in report["spans"]] == [50, 50]
    assert "not being timed" not in str([each["notices"] for each in report["processes"]])


def test_a_function_of_a_program_with_no_python_gets_a_notice(start_native):
    with Recording(start_native("sleeping").pid, *timing("work")) as recording:
        pass
    assert "--function matches nothing" in recording.messages


def test_what_cannot_be_timed_is_named(start):
    flags = [*timing("missing", "ROUTES"), "--function", "flask:run"]
    with Recording(start("handlers").pid, *flags) as recording:
        pass
    assert "__main__:missing is not being timed: __main__ has no missing" in recording.messages
    assert "it is a list, not a function written in Python" in recording.messages
    assert "it has not imported flask" in recording.messages


def test_a_stack_and_a_functions_latency_on_the_screen(start):
    target = start("handlers")
    target("start_waiter")
    with Terminal(*LIVEPROF, "attach", target.pid, *timing("handle")) as terminal:
        terminal.shows("waiter")
        terminal.press("3/waiter\rp")
        terminal.shows("wait_for_ever", f"handlers.py:{line_of('handlers', 'the wait')}")
        until(lambda: not target("is_untouched"))
        target("call_all")
        terminal.shows(" Spans")
        terminal.press("Ml")
        terminal.shows("Mean latency over time · __main__:handle", "function")
