"""JAX needs a venv of its own: see `python -m tests.other_engines`."""

import pytest

from liveprof.selftest import engine_checks
from tests.support.commands import by_name, calls
from tests.support.target import assert_passes_selftest, line_of, pythons_with
from tests.support.watching import Watching

pytestmark = pytest.mark.parametrize("python", pythons_with("jax"))
MIB = 1 << 20


def test_counts_equal_its_own_profilers_which_runs_meanwhile(start, python):
    target = start("jax_model", python=python)
    unwatched = target("train", 3)
    with Watching(target.pid, budget=1) as watching:
        theirs, _ = target("profiled", "train", 3)
        assert target("train", 3) == unwatched
    ours = {name: count for name, count in calls(watching.report).items() if "(pool)" not in name}
    assert ours == {"jit_train_step": 6} | {name: 2 * count for name, count in theirs.items()}
    assert all(row["name"].startswith("jit_train_step/") for row in watching.report["modules"])
    assert target("train", 3) == unwatched
    assert target.finish() == (0, "")


def test_work_in_its_thread_pool_counts_for_the_op_and_arrays_have_owners(start, python):
    def kept(report):
        return next(
            (row["bytes"] // MIB for row in report["owners"] if row["path"] == "kept"), None
        )

    target = start("jax_model", python=python)
    target("multiply", 1)
    target("keep", 32)
    with Watching(target.pid, budget=1) as watching:
        cpu_time = target("multiply", 20)
        watching.until(lambda report: kept(report) == 32)
        target("donate")
        watching.monitor.measure_memory()
        watching.until(lambda report: kept(report) == 16)
    in_ops = by_name(watching.report["model"], "path")["jit_transposed_product"]["forward"]
    assert in_ops > 0.7 * cpu_time


def test_a_function_that_keeps_being_compiled_is_found_with_its_shapes(start, python):
    target = start("jax_model", python=python)
    with Watching(target.pid, budget=1) as watching:
        target.send("retrace_for", 100)
        report = watching.until(lambda r: any(f["kind"] == "recompile" for f in r["findings"]))
    finding = by_name(report["findings"], "kind")["recompile"]
    assert f"train_step (jax_model.py:{line_of('jax_model', 'train_step')})" in finding["evidence"]
    assert ", 256] → [" in by_name(report["compiles"], "function")["train_step"]["reason"]
    main = next(row for row in report["time_account"] if row["tid"] == target.pid)
    assert main["shares"]["compile"] > 2 * main["shares"]["python"]


def test_no_backend_is_started(start, python, tmp_path):
    (script := tmp_path / "unstarted.py").write_text(
        "import jax, os, sys\n"
        "print(os.getpid(), flush=True)\n"
        "sys.stdin.readline()\n"
        "print(int(jax._src.xla_bridge.backends_are_initialized()))\n"
    )
    target = start(script, python=python)
    with Watching(target.pid, budget=1) as watching:
        watching.until(lambda r: r["owners"] and r["processes"][0]["engine_versions"]["jax"])
    assert target("") == 0


def test_the_selftest(python):
    assert_passes_selftest(engine_checks.jax_ops, python)


@pytest.mark.parametrize("options", [{"budget": 1}, {"exact": True}])
def test_tiny_ops_in_a_long_loop_are_sampled_unless_exact(start, python, options):
    target = start("jax_model", python=python)
    target("recur", 1)
    with Watching(target.pid, **options) as watching:
        steps = target("recur", 100)
    (row,) = (each for each in watching.report["ops"] if "tanh" in each["name"])
    is_exact = "exact" in options
    assert row["sampled"] != is_exact
    assert row["calls"] == pytest.approx(steps, rel=0 if is_exact else 0.15)
