"""Hangs, waits for the GIL, collections and slow Python, each begun before the attach."""

import os
import re
import signal

import psutil
import pytest

from tests.support.jobs import start_ranks
from tests.support.target import line_of
from tests.support.waiting import until
from tests.support.watching import Watching

SECOND = 10**9
ONE_THREAD = {"OMP_NUM_THREADS": "1"}
KINDS = ("hang", "gil-contention", "gc-pause", "python-bound")


def findings(report):
    """Others, such as starvation, depend on what else the machine runs."""
    return [each for each in report["findings"] if each["kind"] in KINDS]


def first_finding(*targets):
    with Watching(*(each.pid for each in targets), budget=1, follows_workers=True) as watching:
        return findings(watching.until(findings))[0]


def test_a_call_that_keeps_the_gil_is_a_hang_and_nothing_else(start):
    target = start("stacks")
    target("in_thread", "nap")
    target.send("backtrack")
    finding = first_finding(target)
    assert (finding["kind"], finding["line"]) == ("hang", line_of("stacks", "backtracking"))
    assert finding["library_function"] == "match"
    assert "Waiting for the GIL: nap." in finding["evidence"]


@pytest.mark.slow
def test_a_deadlock_names_both_threads(start):
    target = start("stacks")
    target("in_thread", "writer", "take_both", False)
    target("in_thread", "reader", "take_both", True)
    finding = first_finding(target)
    assert (finding["kind"], finding["line"]) == ("hang", line_of("stacks", "deadlocked"))
    assert {*re.findall(r"Thread (\w+)", finding["evidence"])} == {"writer", "reader"}


@pytest.mark.slow
def test_a_queue_that_no_thread_is_left_to_fill(start):
    target = start("stacks")
    target.send("wait_in_a_generator")
    finding = first_finding(target)
    assert (finding["kind"], finding["line"]) == ("hang", line_of("stacks", "in a generator"))


@pytest.mark.slow
def test_a_loader_that_never_returns(start, cleanup):
    target = start("between_ops", "stuck_loader")
    (loader,) = until(psutil.Process(target.pid).children)
    cleanup.callback(loader.kill)
    finding = first_finding(target)
    assert (finding["kind"], finding["line"]) == ("hang", line_of("between_ops", "never returning"))
    assert f"between_ops.py:{line_of('between_ops', 'loading')})" in finding["evidence"]


def test_contention_says_who_holds_the_gil_and_who_waits(start):
    target = start("stacks")
    target("in_thread", "mix")
    target("in_thread", "nap")
    with Watching(target.pid) as watching:
        report = watching.until(lambda report: "gil-contention" in str(findings(report)))
    (finding,) = (each for each in findings(report) if each["kind"] == "gil-contention")
    assert re.match(r"Thread nap waits .* held by thread mix, in count_to", finding["evidence"])


def test_collections_are_timed(start):
    target = start("stacks")
    target("in_thread", "collect_often")
    with Watching(target.pid) as watching:
        collecting = line_of("stacks", "collecting")
        report = watching.until(lambda r: collecting in [each["line"] for each in findings(r)])
    (finding,) = (each for each in findings(report) if each["line"] == collecting)
    assert finding["kind"] == "gc-pause"
    assert re.search(r"pauses of [\d.]+ m?s on average and up to [\d.]+ m?s", finding["evidence"])


def test_slow_python_beside_the_ops(start):
    finding = first_finding(start("between_ops", "slow_python", env=ONE_THREAD))
    assert (finding["kind"], finding["function"]) == ("python-bound", "tokenize")


@pytest.mark.slow
def test_waiting_for_work_and_long_work_are_not_hangs(start):
    idle, saving, loading, stopped = (start("stacks") for _ in range(4))
    loading.send("unpickle_for_ever")
    stopped("in_thread", "writer", "take_both", False)
    stopped("in_thread", "reader", "take_both", True)
    os.kill(stopped.pid, signal.SIGSTOP)
    for name in ("idle_in_asyncio", "sleep_long", "wait_in_a_generator", "nap"):
        idle("in_thread", name)
    saving.send("save_checkpoint")
    working = [start("between_ops", each, env=ONE_THREAD) for each in ("long_op", "slow_compile")]

    def has_seen_each_for_long():
        report = watching.report
        assert findings(report) == []
        samples = [each["stack_samples"] for each in report["processes"]]
        return all(each and each["duration"] > 16 * SECOND for each in samples)

    with Watching(
        *(each.pid for each in (idle, saving, loading, stopped, *working)), budget=1
    ) as watching:
        until(has_seen_each_for_long, timeout=90, pause=0.5)
        assert any(row["shares"]["compile"] for row in watching.report["time_account"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "marker"), [("clean_text", "backtracking"), ("wait_for_ever", "waiting")]
)
def test_the_rank_that_does_not_come_is_blamed_and_not_those_that_wait(
    start, tmp_path, fault, marker
):
    ranks = start_ranks(start, tmp_path, 3)
    for rank, command in zip(ranks, ("reduce", fault, "reduce"), strict=True):
        rank.send(command)
    with Watching(*(each.pid for each in ranks), budget=1) as watching:
        (finding,) = findings(watching.until(lambda report: "gloo:" in str(findings(report))))
    assert (finding["kind"], finding["ranks"]) == ("hang", [1])
    assert finding["line"] == line_of("collectives", marker)
    assert re.match(r"Ranks 0 and 2 have waited .* gloo:all_reduce #2 ", finding["evidence"])


@pytest.mark.exhaustive
def test_a_rank_that_still_works_is_waited_for(start, cleanup, tmp_path):
    def watch(ranks):
        nonlocal watching
        watching = cleanup.enter_context(Watching(*(each.pid for each in ranks), budget=1))
        watching.until(lambda report: all(each["stack_samples"] for each in report["processes"]))

    watching = None
    ranks = start_ranks(start, tmp_path, 2, before_import=watch)
    ranks[0].send("evaluate")
    ranks[1].send("reduce")

    def has_waited_long():
        report = watching.report
        assert "hang" not in [each["kind"] for each in report["findings"]]
        return any(each["age"] > 18 * SECOND for each in report["collectives"])

    until(has_waited_long, timeout=60, pause=0.5)


def test_the_tails_of_a_span_and_of_a_step_are_explained(start):
    target = start("stacks")
    target("in_thread", "answer_requests")

    def explained(report):
        return {
            (tail["kind"], cause["name"], cause["line"])
            for tail in report["tails"]
            for cause in tail["causes"][:1]
            if cause["share"] > 0.7
        }

    cause = ("look_up", line_of("stacks", "the slow part"))
    with Watching(target.pid) as watching:
        watching.until(lambda report: explained(report) == {("span", *cause), ("step", *cause)})
