"""Opening other tools' traces."""

import numpy as np
import onnxruntime
import pytest

from tests.support.commands import by_name, calls, liveprof
from tests.support.files import SHARED, command, needs_shared, output_of, report_of
from tests.support.made_up.onnx_models import save_perceptron
from tests.unit.formats.test_traces import TEXT


@needs_shared
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a100_alexnet", (359, 79, 10_692_000)),
        ("a100_multistream", (6, 3, 369_000)),
        ("nccl_rank0", (2329, 1154, 606_519_000)),
        ("v100_ns_resolution", (23_910, 4350, 468_153_602)),
    ],
)
def test_traces_of_real_gpus_give_their_known_figures(name, expected):
    report = report_of(SHARED / "kineto" / f"{name}.json.gz")
    kernels = [op for op in report["ops"] if op["device"].startswith("cuda:")]
    on_cpu = sum(op["calls"] for op in report["ops"] if op["device"] == "cpu")
    assert (on_cpu, *(sum(op[key] for op in kernels) for key in ("calls", "total"))) == expected
    assert report["complete"]


@needs_shared
def test_idle_time_and_overlap_are_those_of_holistic_trace_analysis():
    """Its version 0.5.0 gives these figures, with `include_last_profiler_step=True`."""
    (row,) = report_of(SHARED / "kineto" / "nccl_rank0.json.gz")["gpu_time"]
    assert (row["idle"], row["overlap"]) == pytest.approx((0.5521, 0.1495), abs=0.0001)


def test_a_trace_of_torchs_profiler_gives_its_own_counts(start, tmp_path):
    trace, converted = tmp_path / "trace.json", tmp_path / "converted"
    expected = start("training")("train_under_profiler", 5, str(trace))
    report = report_of(trace)
    assert calls(report) | calls({"ops": report["spans"]}) == expected["calls"]
    for counter in ("allocations", "allocated_bytes", "frees"):
        assert report["memory"][0][counter] == expected[counter]
    images = by_name(report["ops"])["aten::conv2d"]["inputs"][0]["tensors"][0]
    assert images == {"dtype": "float32", "shape": [32, 1, 16, 16]}
    output_of("export", trace, "--format", "recording", "-o", converted)
    assert report_of(converted) == report
    assert command("diff", trace, converted, "--fail-over", 0).returncode == 0


def test_a_profile_of_onnx_runtime(tmp_path):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = onnxruntime.InferenceSession(save_perceptron(tmp_path / "model.onnx"), options)
    for _ in range(6):
        session.run(None, {"x": np.ones((3, 16), "float32")})
    report = report_of(session.end_profiling())
    assert calls(report) == {"MatMul": 12, "Softmax": 6}
    assert by_name(report["spans"])["run"]["calls"] == 6
    assert by_name(report["ops"])["Softmax"]["inputs"][0]["tensors"][0]["shape"] == [3, 16]
    assert report["processes"][0]["engines"] == ["onnxruntime"]


def test_a_trace_can_come_through_a_pipe():
    assert "outer" in liveprof("report", "/dev/stdin", input=TEXT).stdout


@needs_shared
def test_the_kernels_of_a_real_trace_are_tied_to_their_ops():
    report = report_of(SHARED / "kineto" / "a100_alexnet.json.gz")
    kernels = [op for op in report["ops"] if op["device"] != "cpu"]
    assert all(caller["name"] for op in kernels for caller in op["callers"])
    convolution = by_name(report["ops"])["aten::conv2d"]
    assert (
        convolution["gpu_self"] == 0 < convolution["gpu_total"] < sum(op["total"] for op in kernels)
    )
    assert 0 < report["gpu_time"][0]["idle"] < 1
