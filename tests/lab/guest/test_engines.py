"""The engines' own wheels for a port, each against its own profiler or its architecture."""

import json
import sys

import pytest

from tests.lab.guest.fixtures import AS_USER, USERS_LIVEPROF, notices_in
from tests.support.commands import Recording, by_name, calls, liveprof
from tests.support.files import report_of
from tests.support.target import Target


def record(target, *flags):
    return Recording(target.pid, *flags, command=USERS_LIVEPROF)


@pytest.fixture(scope="module")
def training():
    with Target("training", prefix=AS_USER) as target:
        target("train", 1)
        yield target


def test_a_late_attach_to_pytorch_counts_what_its_profiler_counts(training):
    expected = training("train_under_profiler", 3)
    with record(training) as recording:
        training("train", 3)
    report = recording.report
    assert calls(report) == expected["calls"]
    for counter in ("allocations", "allocated_bytes", "frees"):
        assert report["memory"][0][counter] == expected[counter] > 0
    convolution = by_name(report["ops"])["aten::conv2d"]
    assert convolution["inputs"][0]["tensors"][0] == {"dtype": "float32", "shape": [32, 1, 16, 16]}
    assert "train_one" in {row["function"] for row in report["functions"]}
    assert "openmp" in {thread["group"] for thread in report["threads"]}
    assert (report["dropped"], notices_in(report)) == (0, [])


def test_the_default_hooks_count_and_the_walk_finds_the_model(training):
    with record(training, "--budget", 1, "--heap-budget", 50) as recording:
        training("train", 5)
        recording.until(lambda r: any(each["path"].startswith("jobs") for each in r["owners"]))
    counted = calls(recording.report)
    assert (counted["aten::conv2d"], counted["aten::linear"]) == (5, 5)
    assert (training.stderr, recording.report["steps"][0]["count"]) == ("", 4)


def test_run_and_the_api(public_folder):
    program = (
        "import liveprof, torch\n"
        "with liveprof.profile() as profile: torch.ones(3).neg()\n"
        "print(profile.report(format='json'))"
    )
    path = public_folder / "run.mcap"
    finished = liveprof(
        "run", "-o", path, "--", sys.executable, "-c", program, command=USERS_LIVEPROF
    )
    assert calls(json.loads(finished.stdout))["aten::neg"] == 1
    assert calls(report_of(path))["aten::neg"] == 1


def test_ctranslate2(start):
    target = start("translating", "/opt/t5-small", "1", "1", prefix=AS_USER)
    unwatched = target("translate", 1, 2, 2)
    with record(target) as recording:
        assert target("translate", 1, 2, 2) == unwatched
    report, steps, layers = recording.report, 2, 6
    assert calls(report)["Dense"] == 4 * layers + steps * (6 * layers + 1) + layers
    assert (calls(report)["beam_search"], report["processes"][0]["tokens"]) == (1, steps)
    assert by_name(report["modules"])["decoder0.layer5.ffn0"]["calls"] == steps
    assert report["memory"][0]["allocations"] == report["memory"][0]["frees"] > 0
    assert target.finish() == (0, "")


def test_onnxruntime(start, public_folder):
    target = start("onnx_session", "/opt/minilm/model.onnx", prefix=AS_USER)
    expected = target("run_under_its_profiler", 1, str(public_folder / "own"))
    unwatched, error = target("run", 1), target("fail")
    with record(target) as recording:
        assert target("run", 1) == unwatched
    report = recording.report
    assert (calls(report), calls({"ops": report["modules"]})) == (
        expected["types"],
        expected["nodes"],
    )
    softmax = by_name(report["ops"])["Softmax"]["inputs"][0]["tensors"]
    assert softmax == [{"dtype": "float32", "shape": [1, 12, 32, 32]}]
    assert (report["memory"][0]["allocations"] > 0, notices_in(report)) == (True, [])
    with record(target):
        assert target("fail") == error


def test_selftest_passes_all_that_needs_no_gpu():
    finished = liveprof("selftest", command=USERS_LIVEPROF, cwd="/tmp")
    assert finished.returncode == 0, finished.stdout + finished.stderr
