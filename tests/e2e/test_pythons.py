"""Each Python on this machine, and any further ones named in LIVEPROF_TEST_PYTHONS."""

import os

import pytest

from liveprof.analysis.analysis import Analysis
from liveprof.linux.maps import MemoryMap
from liveprof.monitor.process.target_python import TargetPython
from liveprof.protocol.events.core import Allocations
from liveprof.protocol.plan import Allocator, HookPlan, LineFilter
from tests.support.commands import Recording, by_name, calls, liveprof, notices_of
from tests.support.files import report_of
from tests.support.shim import subscribed
from tests.support.system.pythons import NAMED, answer_of, each_python
from tests.support.target import line_of, script_of
from tests.support.waiting import until
from tests.support.watching import Watching

WITH_TORCH = [
    each for each in NAMED if answer_of(each, "importlib.util.find_spec('torch')") != "None"
]


def plan_for(pid, engine):
    python = TargetPython(pid)
    python.set_libraries({path: each.start for path, each in MemoryMap.of(pid).libraries().items()})
    allocator = Allocator(engine, "toy_allocate", "toy_free")
    return HookPlan(
        allocator=allocator, python=python.plan(), lines=LineFilter(("/library/", "<shim>"))
    )


@each_python
def test_it_may_exit_while_daemon_threads_have_their_frames_read(start, compiled, python):
    engine = str(compiled("toy_engine", "-shared", "-fPIC", "-Wl,-z,now"))
    for _ in range(3):
        target, batches = start("toy_engine", engine, python=python), []
        with subscribed(target.pid, batches.append) as subscription:
            subscription.lease(plan_for(target.pid, engine))
            target("start_daemons")
            until(lambda batches=batches: any(batch[Allocations] for batch in batches))
            assert target.finish() == (0, "")


@each_python
def test_the_lines_of_allocations(start, compiled, python):
    engine = str(compiled("toy_engine", "-shared", "-fPIC", "-Wl,-z,now"))
    target = start("toy_engine", engine, python=python)
    batches = []
    with subscribed(target.pid, batches.append) as subscription:
        plan = plan_for(target.pid, engine)
        if plan.python.is_free_threaded:
            assert subscription.lease(plan) == {"lines": "its Python is a free-threaded build"}
            return
        assert subscription.lease(plan) == {}
        target("allocate")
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
    assert target.finish() == (0, "")


@pytest.mark.parametrize("python", WITH_TORCH)
def test_another_python_with_its_own_torch(start, python, tmp_path):
    target = start("training", python=python)
    target("train_under_profiler", 1)
    expected = target("train_under_profiler", 10)
    with Recording(target.pid) as recording:
        target("train", 10)
    report = recording.report
    assert (calls(report), notices_of(report["processes"][0])) == (expected["calls"], [])
    assert report["memory"][0]["allocated_bytes"] == expected["allocated_bytes"]
    assert by_name(report["ops"])["aten::relu"]["modules"][0]["name"] == "2"
    its_own_warnings = target.stderr
    assert target.finish() == (0, its_own_warnings)
    assert "liveprof" not in its_own_warnings

    hidden = start("hidden_model", python=python)
    with Watching(hidden.pid) as watching:
        until(
            lambda: hidden("ask", "run") or "encoder.weight" in by_name(watching.report["tensors"])
        )
        hidden("ask", "drop scratch")
        assert not hidden("is_scratch_alive")

    liveprof("run", "-o", tmp_path / "run.mcap", "--", python, script_of("launched"), 0)
    assert calls(report_of(tmp_path / "run.mcap"))["aten::neg"] == 3
