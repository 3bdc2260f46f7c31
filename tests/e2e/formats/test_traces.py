"""Opening other tools' traces."""

import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

from tests.support.commands import by_name, calls, liveprof
from tests.support.files import SHARED, command, exported, needs_shared, output_of, report_of
from tests.support.made_up.onnx_models import save_perceptron
from tests.support.target import script_of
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
    labels = ("Optimizer.", "enumerate(DataLoader)#", "nccl:")
    ops = (
        op for op in report["ops"] if op["device"] == "cpu" and not op["name"].startswith(labels)
    )
    on_cpu = sum(op["calls"] for op in ops)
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
    assert calls(report) == expected["calls"]
    for counter in ("allocations", "allocated_bytes", "frees"):
        assert report["memory"][0][counter] == expected[counter]
    images = by_name(report["ops"])["aten::conv2d"]["inputs"][0]["tensors"][0]
    assert images == {"dtype": "float32", "shape": [32, 1, 16, 16]}
    output_of("export", trace, "--format", "recording", "-o", converted)
    assert report_of(converted) == report
    assert command("diff", trace, converted, "--fail-over", 0).returncode == 0


def test_the_traces_of_a_real_job_show_its_straggler_flops_steps_and_stacks(tmp_path):
    (folder := tmp_path / "traces").mkdir()
    flops = int(subprocess.check_output([sys.executable, script_of("profiled_ranks"), folder]))
    report = report_of(folder)
    assert [each["rank"] for each in report["processes"]] == [0, 1]
    assert by_name(report["findings"], "kind")["straggler"]["ranks"] == [1]
    counted = sum(op["flops"] or 0 for op in report["ops"])
    assert counted == pytest.approx(2 * 4 * flops, rel=0.005)
    assert [(each["name"], each["count"]) for each in report["steps"]] == [
        ("optimizer step", 3)
    ] * 2
    assert all(each["phases"]["backward"] > 0 for each in report["steps"])
    assert by_name(report["functions"], "function")["tokenize"]["idle"] >= 10**9
    stacks = exported(folder, "folded", tmp_path).read_text().splitlines()
    assert any("train (" in each and ";aten::conv2d " in each for each in stacks)
    assert report_of(*folder.glob("*.json")) == report


@needs_shared
def test_an_export_of_nsight_systems_gives_its_known_figures():
    report = report_of(SHARED / "nsight" / "h100_2gpu.sqlite.gz")
    for device, time in (("cuda:0", 22_385_163), ("cuda:1", 22_444_359)):
        kernels = [op for op in report["ops"] if op["device"] == device]
        assert [sum(op[key] for op in kernels) for key in ("calls", "total")] == [1721, time]
    copies = [each for each in report["spans"] if each["kind"] == "copy"]
    assert sum(each["calls"] for each in copies) == 904 + 22
    assert by_name(report["ops"])["aten::mm"]["gpu_self"] > 9_000_000


@needs_shared
@pytest.mark.parametrize(
    ("path", "device"), [("", "npu:1"), ("ASCEND_PROFILER_OUTPUT/kernel_details.csv", "npu:0")]
)
def test_the_output_of_ascends_profiler_gives_its_known_figures(path, device):
    report = report_of(SHARED / "ascend" / path)
    kernels = [op for op in report["ops"] if op["device"] == device]
    count, time = (sum(op[key] for op in kernels) for key in ("calls", "total"))
    # The trace has fractions of a nanosecond, which the table does not always round to the nearest.
    assert (count, time) == (191, pytest.approx(77_418_862, abs=0 if path else 4))
    assert by_name(kernels)["aclnnMuls_MulAiCore_Mul"]["calls"] == 18
    assert report["gpu_time"][0]["communicating"] == by_name(kernels)["hcom_allReduce"]["total"]
    assert not {"Free", "Computing"} & calls(report).keys()


@needs_shared
def test_a_real_memory_snapshot_gives_its_known_figures():
    (row,) = report_of(SHARED / "snapshots" / "anonymized.pickle")["memory"]
    keys = ("allocations", "frees", "live_bytes", "pool_allocated_bytes", "pool_reserved_bytes")
    assert [row[key] for key in keys] == [520, 520, 8704, 8704, 262_144_000]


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
