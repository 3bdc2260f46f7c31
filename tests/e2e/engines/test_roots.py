"""What is known by default of a PyTorch program that is far too quick to trace in full."""

from dataclasses import replace

import pytest

from liveprof.engines.torch import adapter as pytorch
from tests.support.commands import by_name, calls
from tests.support.target import Target
from tests.support.watching import Watching

CYCLE = 21  # The steps repeat with this period.
OUTERMOST = ("aten::linear", "autograd::engine::evaluate_function: AddmmBackward0", "squash")


@pytest.fixture(scope="module")
def target():
    with Target("dispatching") as program:
        yield program


def test_outermost_ops_are_counted_exactly_and_nested_ones_nearly(target):
    cycles, alone = 400, target("train", 400 * CYCLE)
    first, second = (target("train_under_profiler", count * CYCLE) for count in (1, 2))
    # The first step of a run also makes the gradient, and the last is followed by the digest.
    expected = {name: first[name] + (cycles - 1) * (second[name] - first[name]) for name in first}
    with Watching(target.pid, budget=0.1) as watching:
        assert target("train", cycles * CYCLE) == alone
    ops = by_name(watching.report["ops"])
    assert calls(watching.report) == pytest.approx(expected, rel=0.04)
    for name in OUTERMOST:
        assert (ops[name]["calls"], ops[name]["calls_sampled"]) == (expected[name], False)
    assert (ops["aten::addmm"]["sampled"], ops["aten::addmm"]["calls_sampled"]) == (True, True)
    assert [link["name"] for link in ops["aten::addmm"]["callers"]] == ["aten::linear"]
    roots = [link for op in ops.values() for link in op["callers"] if link["name"] is None]
    assert sum(op["self"] for op in ops.values()) == sum(link["total"] for link in roots)
    assert watching.report["dropped"] == 0


def test_a_long_call_among_tiny_ones_of_its_op_has_its_true_time(target):
    with Watching(target.pid, budget=0.1) as watching:
        durations = target("run_long_calls_among_tiny_ones")
    ops = by_name(watching.report["ops"])
    for name, duration in durations.items():
        least = duration / 2 if name == "aten::mm" else 200_000_000
        assert least <= ops[name]["max"] <= duration * 1.0001
        assert ops[name]["self"] >= least
    assert ops["test::rare"]["calls"] == ops["SlowBackward"]["calls"] == 5001


def test_an_op_that_throws_has_ended(target):
    with Watching(target.pid, budget=0.1) as watching:
        target("fail", 500)
    ops = by_name(watching.report["ops"])
    for name in ("aten::mm", "test::rare"):
        assert [(link["name"], link["calls"]) for link in ops[name]["callers"]] == [(None, 500)]


def test_torchs_profiler_sees_the_same_beside_the_default_hooks(target):
    alone = target("train_under_profiler", 10 * CYCLE)
    with Watching(target.pid, budget=0.1):
        target("train", 50 * CYCLE)
        assert target("train_under_profiler", 10 * CYCLE) == alone


def test_without_the_gate_every_op_is_traced_and_a_notice_says_so(start, monkeypatch):
    monkeypatch.setattr(pytorch, "CALLBACKS", replace(pytorch.CALLBACKS, get_callbacks="missing"))
    target = start("dispatching")
    expected = target("train_under_profiler", 10 * CYCLE)
    with Watching(target.pid, budget=0.1) as watching:
        target("train", 10 * CYCLE)
    assert calls(watching.report) == expected
    assert "Every op is traced, as with --exact" in watching.notices
