"""torch.compile: its kernels, what it traces, and what it leaves to Python."""

import shutil
import sys

import pytest

from liveprof.selftest import engine_checks
from tests.support.commands import by_name, calls
from tests.support.target import assert_passes_selftest, line_of
from tests.support.watching import Watching

needs_a_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs g++")


@needs_a_compiler
@pytest.mark.timeout(400)
def test_fused_kernels_have_rows_and_nothing_recompiles(start):
    target = start("compiled_model", "inductor")
    unwatched, compiled = target("train", 5), target("frames_compiled")
    with Watching(target.pid, budget=1) as watching:
        assert target("train", 5) == unwatched
    assert target("frames_compiled") == compiled == [1, False]
    place = f"Net.forward (compiled_model.py:{line_of('compiled_model', 'forward')})"
    kernels = {
        row["name"]: row["calls"] for row in watching.report["ops"] if row["engine"] == "inductor"
    }
    assert kernels.pop(f"{place}: cpp_fused_exp_tanh_0") == 5
    assert {(name.partition(": ")[0], count) for name, count in kernels.items()} == {
        (f"backward of {place}", 5)
    }
    assert target.finish() == (0, "")


@pytest.mark.parametrize("options", [{"budget": 1}, pytest.param({}, marks=pytest.mark.exhaustive)])
def test_tracing_is_no_work_and_breaks_and_eager_functions_are_listed(start, options):
    target = start("compiled_model", "eager")
    with Watching(target.pid, **options) as watching:
        target("compile_others")
        target("train", 2)
        report = watching.until(lambda report: any(row["eager"] for row in report["compiles"]))
    counted = calls(watching.report)
    assert [counted[f"aten::{each}"] for each in ("sin", "cos", "tanh")] == [3, 1, 2]
    assert not any(name.startswith("prims::") for name in counted)
    (graph_break,) = report["graph_breaks"]
    assert (graph_break["function"], graph_break["line"]) == (
        "with_a_break",
        line_of("compiled_model", "break"),
    )
    eager = [row for row in report["compiles"] if row["eager"]]
    assert [*by_name(eager, "function")] == ["never_compiled"]
    assert "graph_break" in eager[0]["reason"]


@needs_a_compiler
@pytest.mark.exhaustive
def test_the_selftest():
    assert_passes_selftest(engine_checks.fused_kernels, sys.executable)
