"""Steps, phases, the model's tree and FLOPs, against what the program itself measures."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.commands import Recording, liveprof
from tests.support.files import command
from tests.support.target import line_of
from tests.support.watching import Watching


def finding_of(watching, kind):
    def own(report):
        return [each for each in report["findings"] if each["kind"] == kind]

    return own(watching.until(own))[0]


@pytest.mark.parametrize(
    ("accumulation", "has_closure"),
    [pytest.param(1, False, marks=pytest.mark.exhaustive), (3, True)],
    ids=["plain", "accumulated closure"],
)
def test_steps_are_found_and_divided_as_by_the_programs_clock(start, accumulation, has_closure):
    target = start("stepping")
    target("train", 1)
    steps = 100 // accumulation
    with Watching(target.pid, budget=1, stack_rate=200) as watching:
        own = target("train", steps, accumulation, 0.002, has_closure)
    (step,) = watching.report["steps"]
    assert step["count"] == steps - 1
    assert sum(step["phases"].values()) == pytest.approx(1)
    # The time before and after the loop is in `other`, and is long on a busy machine.
    found, expected = (
        {name: share / (1 - each["other"]) for name, share in each.items() if name != "other"}
        for each in (step["phases"], own)
    )
    assert found == pytest.approx(expected, abs=0.08)


def test_the_tree_folds_equal_blocks_and_keeps_the_optimizer_apart(start):
    target = start("stepping")
    with Watching(target.pid) as watching:
        watching.until(lambda report: report["processes"][0]["parameter_bytes"])
        target("train", 60)
    rows = {row["path"]: row for row in watching.report["model"]}
    wide, folded = rows["blocks.2.up"], rows["blocks.*.up"]
    assert (wide["parameters"], folded["parameters"]) == (257 * 4096, folded["copies"] * 257 * 512)
    assert wide["flops"] == pytest.approx(60 * 3 * 2 * 128 * 256 * 4096, rel=0.05)
    assert wide["activation_bytes"] == pytest.approx(60 * 128 * 4096 * 4, rel=0.05)
    assert min(wide["forward"], wide["backward"], rows["(optimizer)"]["forward"]) > 0
    updates = [op for op in watching.report["ops"] if op["name"] == "aten::sqrt"]
    assert [each["name"] for each in updates[0]["modules"]] == ["(optimizer)"]


@pytest.mark.parametrize("model", ["transformer", "resnet", "attention"])
def test_flops_are_those_of_pytorchs_counter(start, model):
    target = start("stepping")
    # PyTorch's counter lacks the CPU's attention, which has 7 matmuls of this size.
    expected = target("count_flops", model) or 7 * 2 * (2 * 4 * 128 * 128 * 32)
    with Watching(target.pid) as watching:
        watching.until(lambda report: report["processes"][0]["engine_versions"]["pytorch"])
        target("run_passes", 40)
    flops = sum(op["flops"] or 0 for op in watching.report["ops"])
    assert flops == pytest.approx(40 * expected, rel=0.02)


def test_a_slow_dataset_is_named_by_attach_once(start):
    target = start("stepping")
    target.send("train", 10**6, 1, 0.2)
    finished = liveprof("attach", target.pid, "--once", "--duration", 9, "--format", "json")
    (finding,) = (f for f in json.loads(finished.stdout)["findings"] if f["kind"] == "input-bound")
    assert finding["line"] == line_of("stepping", "loading")
    assert "num_workers=" in finding["advice"]


@pytest.mark.parametrize(
    ("times", "limit", "words"), [(7, 100, "7 times, for"), (12, 8, "8 times. That is its limit")]
)
def test_compiles_before_the_attach_have_their_function_and_guard(start, times, limit, words):
    target = start("stepping")
    target("recompile", times, limit)
    with Watching(target.pid) as watching:
        finding = finding_of(watching, "recompile")
    assert (finding["function"], finding["line"]) == ("forward", line_of("stepping", "compiled"))
    assert words in finding["evidence"]
    assert "`self.step == " in finding["evidence"]


def test_a_busy_process_on_the_same_core_is_named(start, cleanup):
    pinned = ("taskset", "-c", str(max(os.sched_getaffinity(0))))
    # Where it may, it takes precedence, so that it stands out from the other tests on that core.
    command = ["nice", "-n", "-10", *pinned, sys.executable, "-c", "while 1: 1"]
    other = cleanup.enter_context(subprocess.Popen(command))
    cleanup.callback(other.kill)
    target = start("stacks", prefix=pinned)
    target("in_thread", "mix")
    with Watching(target.pid) as watching:
        watching.until(lambda report: f"(pid {other.pid})" in str(report["findings"]))


def test_loaders_of_earlier_epochs_become_one_row(start):
    target = start("stepping")
    with Recording(target.pid) as recording:
        target("run_epochs", 20)
        recording.until(lambda report: "earlier loaders" in str(report["processes"]))
    report = recording.report
    assert len(report["processes"]) < 20  # Of 41. The last few epochs keep their rows.
    assert sum(op["calls"] for op in report["ops"] if op["name"] == "aten::stack") == 20 * 2


@pytest.mark.exhaustive
def test_diff_fails_a_step_that_waits_longer_and_says_where(start, tmp_path):
    target = start("stepping")
    target("train", 1)
    for name, delay in (("before", 0), ("after", 0.3)):
        with Recording(target.pid, "--budget", 1) as recording:
            target("train", 15 if delay else 60, 1, delay)
        (tmp_path / name).write_bytes(recording.path.read_bytes())
    finished = command("diff", tmp_path / "before", tmp_path / "after", "--fail-over", 10)
    assert finished.returncode == 1
    answer = finished.stdout.split("\n\n")[1]
    assert answer.startswith("The step is ")
    assert "in the phase data" in answer
    assert "in the function __getitem__ (stepping.py)" in answer
