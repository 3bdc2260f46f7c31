"""Each Python on this machine, and any further ones named in LIVEPROF_TEST_PYTHONS."""

import glob
import os
import subprocess
import sys

import pytest
from liveprof.target.guest import TargetPython

from liveprof.analysis.analysis import Analysis
from liveprof.probes import cpython
from liveprof.protocol.plan import Allocator, HookPlan
from tests.support.commands import Recording, by_name, calls, liveprof
from tests.support.files import report_of
from tests.support.shim import subscribed
from tests.support.target import FOLDER, line_of
from tests.support.waiting import until
from tests.support.watching import Watching

PATTERNS = (
    "/usr/bin/python3",
    "~/.pyenv/versions/3.9.*/bin/python",
    "~/.pyenv/versions/3.1[0-4].*/bin/python",
)
EXTRA = [path for path in os.environ.get("LIVEPROF_TEST_PYTHONS", "").split(":") if path]
FOUND = [path for pattern in PATTERNS for path in sorted(glob.glob(os.path.expanduser(pattern)))]


@pytest.mark.parametrize("python", [sys.executable, *FOUND, *EXTRA])
def test_lines_functions_and_stacks(start, compiled, python):
    if subprocess.run(
        [python, "-c", "import ctypes, sys; assert sys.version_info >= (3, 9)"]
    ).returncode:
        pytest.skip("older than 3.9, or without ctypes")
    engine = str(compiled("toy_engine", "-shared", "-fPIC", "-Wl,-z,now"))
    target = start("toy_engine", engine, python=python)
    batches = []
    with subscribed(target.pid, batches.append) as subscription:
        guest = TargetPython(subscription, "")
        frames = cpython.frame_layout(guest, "/library")
        plan = HookPlan(allocator=Allocator(engine, "toy_allocate", "toy_free"), frames=frames)
        assert subscription.lease(plan) == {}
        assert (
            guest.call("timing", "connect", "test", (("__main__:handle", "function", "f"),)) == ()
        )
        target("allocate")
        assert target("handle", 21) == 42
        assert cpython.stack(guest, target.pid, is_main=True)[-1].function == "<module>"
        subscription.flush(10)

    (process,) = Analysis.of(batches).snapshot().processes
    assert {
        tensor.bytes: (os.path.basename(tensor.line.file), tensor.line.number)
        for tensor in process.tensors
    } == {
        32: ("toy_engine.py", line_of("toy_engine", "directly")),
        64: ("toy_engine.py", line_of("toy_engine", "through a library")),
        128: ("模型.py", 3),
    }
    assert all(
        [span.times.calls for span in each.spans] == [1] for each in process.figures.values()
    )
    assert target.finish() == (0, "")


@pytest.mark.parametrize("python", EXTRA)
def test_another_python_with_its_own_torch(start, python, tmp_path):
    target = start("training", python=python)
    target("train_under_profiler", 1)
    expected = target("train_under_profiler", 10)
    with Recording(target.pid) as recording:
        target("train", 10)
    report = recording.report
    assert (calls(report), report["processes"][0]["notices"]) == (expected["calls"], [])
    assert report["memory"][0]["allocated_bytes"] == expected["allocated_bytes"]
    assert by_name(report["ops"])["aten::relu"]["modules"][0]["name"] == "2"
    its_own_warnings = target.stderr
    assert target.finish() == (0, its_own_warnings)
    assert "liveprof" not in its_own_warnings

    hidden = start("hidden_model", python=python)
    with Watching(hidden.pid) as watching:
        until(lambda: "encoder.weight" in by_name(watching.report["tensors"]))
        hidden("ask", "drop scratch")
        assert not hidden("is_scratch_alive")

    liveprof("run", "-o", tmp_path / "run.mcap", "--", python, FOLDER / "launched.py", 0)
    assert calls(report_of(tmp_path / "run.mcap"))["aten::neg"] == 3
