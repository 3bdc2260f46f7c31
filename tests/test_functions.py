"""`--function`, and Python stacks."""

from tests.support.commands import LIVEPROF, Recording, by_name
from tests.support.target import line_of
from tests.support.terminal import Terminal
from tests.support.waiting import until

NAMES = [
    "handle",
    "stream",
    "fetch",
    "fail",
    "Service.greet",
    "Service.version",
    "counter",
    "cached",
]


def timing(*names):
    return [word for name in names for word in ("--function", f"__main__:{name}")]


def test_functions_of_every_kind_are_timed_behave_the_same_and_are_put_back(start):
    target = start("handlers")
    expected = target("call_all")
    with Recording(target.pid, *timing(*NAMES)) as recording:
        assert not target("is_untouched")
        assert target("call_all") == expected
    spans = by_name(recording.report["spans"])
    assert {name: spans[f"__main__:{name}"]["calls"] for name in NAMES} == (
        dict.fromkeys(NAMES, 1) | {"handle": 2}
    )
    assert spans["__main__:handle"]["total"] >= 40_000_000
    assert spans["__main__:fetch"]["total"] >= 20_000_000
    until(lambda: target("is_untouched"))
    assert target.finish() == (0, "")


def test_a_function_is_put_back_when_its_last_viewer_is_killed(start):
    target = start("handlers")
    arguments = (target.pid, *timing("handle"))
    with Recording(*arguments) as first, Recording(*arguments) as second:
        for recording in (first, second):
            target("call_all")
            assert not target("is_untouched")
            recording.process.kill()
            recording.process.wait()
    until(lambda: target("is_untouched"))


def test_a_timed_function_can_still_be_compiled(start):
    target = start("crowds")
    with Recording(target.pid, *timing("activate")) as recording:
        assert target("compile_and_script") == [1, 1, 1]
    assert [span["calls"] for span in recording.report["spans"]] == [1]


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
        terminal.shows("8 Spans")
        terminal.press("8")
        terminal.shows("Mean latency over time · __main__:handle", "function")
