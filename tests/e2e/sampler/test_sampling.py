"""Stacks from real processes, and the time account."""

import os
import signal

import psutil
import pytest

from liveprof.analysis.model.basics import Period
from liveprof.protocol.events.stacks import SampleRounds
from tests.e2e.attach.test_permissions import contained, needs_namespaces
from tests.support.commands import Recording, by_name
from tests.support.shim import shim_files
from tests.support.system.pythons import answer_of, each_python
from tests.support.target import line_of
from tests.support.waiting import until
from tests.support.watching import Watching, sampler_process

SECOND = 10**9


def functions(report):
    return {row["function"]: row for row in report["functions"]}


def stack_of(report, thread):
    frames = by_name(report["threads"]).get(thread, {}).get("python_stack") or []
    return [(each["function"], each["line"]) for each in frames]


def shares_of(report, thread):
    return by_name(report["time_account"])[thread]["shares"]


def rounds_in(report):
    samples = report["processes"][0]["stack_samples"]
    return samples["rate"] * samples["duration"] / SECOND if samples else 0


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


@each_python
def test_each_python_with_nothing_injected(start, python):
    target = start("stacks", python=python)
    for name in ("wait_in_a_generator", "mix", "nap"):
        target("in_thread", name)
    with Watching(target.pid, may_inject=False, stack_rate=500) as watching:
        report = watching.until(lambda report: rounds_in(report) > 600)
        assert not shim_files(target.pid)
    waiting = stack_of(report, "wait_in_a_generator")
    assert [name for name, _ in waiting] == [
        *("wait", "get", "items", "__init__", "wait_in_a_generator"),
        *("run", "_bootstrap_inner", "_bootstrap"),
    ]
    assert waiting[2][1] == line_of("stacks", "in a generator")
    rows = functions(report)
    assert rows["heavy"]["line"] == line_of("stacks", "heavy")
    assert rows["heavy"]["total"] / rows["mix"]["total"] == pytest.approx(0.75, abs=0.12)
    assert rows["count_to"]["self"] > 0.9 * rows["mix"]["total"]
    assert shares_of(report, "wait_in_a_generator")["idle"] > 0.9
    mixing, napping = shares_of(report, "mix"), shares_of(report, "nap")
    assert mixing["python"] > 2 * (mixing["native"] + mixing["idle"])
    if answer_of(python, "sysconfig.get_config_var('Py_GIL_DISABLED')") == "1":
        assert napping["gil-wait"] == 0
    else:
        assert napping["gil-wait"] > 0.3
    assert [sum(row["shares"].values()) for row in report["time_account"]] == pytest.approx(
        [1] * len(report["time_account"])
    )
    assert target.finish() == (0, "")


@each_python
def test_each_python_shows_its_collections(start, python):
    target = start("stacks", python=python)
    with Watching(target.pid, may_inject=False) as watching:
        target("in_thread", "collect_often")
        watching.until(lambda report: any(row["shares"]["gc"] for row in report["time_account"]))


def test_one_stack_leads_from_the_users_line_to_the_op(start):
    target = start("between_ops", "multiply", env={"OMP_NUM_THREADS": "1"})

    def is_mostly_in_ops(report):
        """The samples from before the hooks were on have no op."""
        shares = shares_of(report, "main")
        return shares["ops"] > 2 * (shares["python"] + shares["native"] + shares["idle"])

    with Watching(target.pid) as watching:
        watching.until(lambda report: rounds_in(report) > 100 and is_mostly_in_ops(report))
        (process,) = watching.monitor.snapshot().processes
    stack = max(process.metrics[Period.TOTAL].samples, key=lambda each: each.time).stack
    assert (stack.place.number, stack.ops) == (
        line_of("between_ops", "multiplying"),
        ("aten::matmul",),
    )


def test_coroutines_have_their_callers(start):
    target = start("stacks")
    target("in_thread", "serve_in_asyncio")
    with Watching(target.pid) as watching:
        rows = functions(watching.until(lambda report: rounds_in(report) > 100))
    assert rows["serve_in_asyncio"]["total"] >= rows["accept"]["total"] >= rows["handle"]["total"]
    assert rows["handle"]["total"] > 0.8 * rows["count_to"]["total"]


def test_freed_code_is_not_taken_for_that_which_gets_its_address(start):
    target = start("stacks")
    target("in_thread", "make_and_drop_code")
    with Watching(target.pid) as watching:
        report = watching.until(lambda report: rounds_in(report) > 150)
    made = [row for row in report["functions"] if row["file"].startswith("made")]
    assert len(made) > 10
    assert all(row["function"] in ("<module>", f"f{row['file'][4:]}") for row in made)


def test_a_stack_of_hundreds_of_frames_is_whole(start):
    target = start("stacks")
    target("in_thread", "deep", "wait_deep", 800)
    with Watching(target.pid) as watching:
        watching.until(lambda report: len(stack_of(report, "deep")) == 801 + 2 + 3)


def test_the_rate_falls_with_many_threads(start):
    target = start("stacks")
    for _ in range(200):
        target("in_thread", "nap")

    def recent_interval():
        (process,) = watching.monitor.snapshot().processes
        recent = process.metrics[Period.RECENT]
        return recent.sampled / (recent.counters.sum(SampleRounds, "rounds") or 1)

    with Watching(target.pid, may_inject=False) as watching:
        until(lambda: recent_interval() > SECOND / 10, pause=0.2)
        assert sum(row["sampled"] for row in watching.report["time_account"]) == 201


def test_a_forked_child_has_its_own_stacks(start, cleanup):
    target = start("stacks")
    with Watching(target.pid) as parents:
        child = target("fork_and_mix")
        cleanup.callback(os.kill, child, signal.SIGKILL)
        with Watching(child) as childs:
            childs.until(lambda report: {"fork_and_mix", "heavy"} <= functions(report).keys())
        assert "heavy" not in functions(parents.report)


def test_sampling_goes_on_after_an_exec(start):
    target = start("stacks")
    with Watching(target.pid) as watching:
        watching.until(rounds_in)
        assert target("start_anew") == target.pid
        target("in_thread", "mix")
        watching.until(lambda report: "heavy" in functions(report))


def test_two_viewers_both_keep_their_samples_after_a_sudden_death(start):
    target = start("stacks")
    target("in_thread", "mix")
    with Recording(target.pid) as first, Recording(target.pid) as second:
        for recording in (first, second):
            recording.until(lambda report: "heavy" in functions(report))
        target.process.kill()
        first.wait()
        second.wait()
    assert all("heavy" in functions(each.report) for each in (first, second))


def test_the_sampler_ends_with_a_viewer_that_is_killed(start):
    target = start("stacks")
    with Recording(target.pid, status=-signal.SIGKILL) as recording:
        recording.until(lambda report: report["time_account"])
        sampler = sampler_process(psutil.Process(recording.process.pid))
        recording.stop(signal.SIGKILL)
    until(lambda: is_gone(sampler))
    assert target.finish() == (0, "")


def test_a_sampler_that_dies_gets_a_notice(start):
    with Recording(start("stacks").pid) as recording:
        recording.until(lambda report: report["time_account"])
        sampler_process(psutil.Process(recording.process.pid)).kill()
        recording.until(lambda report: "stacks are not shown" in str(report["processes"]))


def test_a_rate_of_0_turns_it_off(start):
    with Recording(start("stacks").pid, "--stack-rate", 0) as recording:
        recording.until(lambda report: report["processes"] and report["duration"] > 2 * SECOND)
        assert not psutil.Process(recording.process.pid).children()
    assert recording.report["processes"][0]["stack_samples"] is None


@needs_namespaces
def test_a_container_with_its_own_thread_ids(start):
    target = start("stacks", prefix=contained(has_shared_memory=False))
    (inner,) = psutil.Process(target.pid).children()
    inner_tid = target("in_thread", "nap")
    with Watching(inner.pid, may_inject=False) as watching:
        napping = ("nap", line_of("stacks", "napping"))
        report = watching.until(lambda report: napping in stack_of(report, "nap"))
    assert by_name(report["time_account"])["nap"]["tid"] != inner_tid


def test_under_the_api_the_program_does_not_notice_the_sampler(start):
    target = start("stacks")
    report, children, signals = target("profile_a_mix", 4)
    assert (children, signals) == (None, [])
    assert functions(report)["heavy"]["total"] > SECOND
    assert [row["name"] for row in report["time_account"] if row["sampled"]] == ["main"]
    assert target("profile_a_mix", 0.1, 0)[0]["processes"][0]["stack_samples"] is None
    assert target.finish() == (0, "")


def test_under_the_api_the_sampler_ends_with_a_program_whose_child_lives_on(start, cleanup):
    target = start("stacks")
    target("start_profiling")

    def samplers():
        commands = ((each, each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"]))
        return [p for p, words in commands if "sampler.service" in str(words) and own in words]

    own = str(target.pid)
    (sampler,) = until(samplers)
    cleanup.callback(os.kill, target("fork_and_mix"), signal.SIGKILL)
    target.process.kill()
    until(lambda: is_gone(sampler))
