"""The built-in simulator's timing, traffic and configuration. `Run` checks the order of the calls,
and that every push has its pop, in each test that uses it."""

import pickle
import subprocess
import sys

import pytest

from liveprof.simulator import config
from liveprof.simulator.onnx import onnx_model
from tests.support.files import SHARED, needs_shared
from tests.support.made_up.simulation import Run
from tests.unit.simulator.test_simulator import ONNXIM_CYCLES, gemm, npu_called
from tests.unit.simulator.test_simulator import folder as folder

ONNXIM = SHARED / "onnxim"
ONNXIM_CONFIGS = {
    "tpuv4": ONNXIM / "systolic_ws_128x128_c4_simple_noc_tpuv4.json",
    "8x8": ONNXIM / "systolic_ws_8x8_c1_simple_noc_transformer.json",
}


@needs_shared
@pytest.mark.parametrize("name", ONNXIM_CYCLES)
@pytest.mark.parametrize("file", ["resnet18.onnx", "resnet18_fused.onnx"])
def test_onnxims_own_files_give_nearly_its_cycles(name, file, folder):
    hardware = config.load(ONNXIM_CONFIGS[name])
    assert hardware == npu_called(name, folder)
    run = Run(onnx_model.load(ONNXIM / file, {"batch_size": 1}), hardware)
    assert run.cycles == pytest.approx(ONNXIM_CYCLES[name], rel=0.25)
    assert (run.not_moved_in_full(), run.model.notices) == (set(), [])
    assert len(run.pushes) <= 30_000


def test_a_pickled_model_runs_without_onnx_or_numpy(folder):
    model = gemm(folder, 64, 64, 64)
    script = """
import pickle, sys, unittest.mock
sys.modules["onnx"] = sys.modules["numpy"] = None
from liveprof.simulator import npu, resnet
print(npu.simulate(*pickle.load(sys.stdin.buffer), unittest.mock.Mock()))
"""
    content = pickle.dumps((model, config.load(None)))
    assert int(subprocess.check_output([sys.executable, "-c", script], input=content)) == (
        Run(model).cycles
    )
