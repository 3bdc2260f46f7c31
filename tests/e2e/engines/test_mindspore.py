"""MindSpore needs a venv of its own: see `python -m tests.other_engines`."""

import pytest

from tests.support.commands import Recording, calls
from tests.support.target import pythons_with


@pytest.mark.parametrize("python", pythons_with("mindspore"))
@pytest.mark.parametrize("mode", ["graph", "pynative"])
def test_kernels_and_memory(start, python, mode):
    target = start("mindspore_net", mode, python=python)
    unwatched = target("run", 1)
    with Recording(target.pid, "--exact") as recording:
        assert target("run", 5) == unwatched
    assert calls(recording.report) == {"MatMul": 40, "BiasAdd": 40, "GeLU": 20, "LayerNorm": 20}
    (memory,) = recording.report["memory"]
    assert memory["allocated_bytes"] >= 5 * 4 * 32 * (3 * 1024 + 3 * 512) * 4
    assert memory["live_bytes"] < 1000
    assert target.finish() == (0, "")
