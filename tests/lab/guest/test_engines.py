"""The engines' own wheels for a port, each against its own profiler or its architecture."""

import json
import sys

import pytest

from tests.lab.guest.fixtures import AS_USER, USERS_LIVEPROF, notices_in
from tests.support.commands import Recording, by_name, calls, liveprof, patched_liveprof
from tests.support.files import report_of
from tests.support.target import Target
from tests.support.watching import Watching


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
    settings = report["processes"][0]["engine_settings"]["pytorch"]
    assert settings == {"intra-op threads": "2", "inter-op threads": "default"}
    assert "openmp" in {thread["group"] for thread in report["threads"]}
    assert (report["dropped"], notices_in(report)) == (0, [])


def test_the_default_hooks_have_steps_shapes_stacks_and_the_models_memory(training):
    def parameter_bytes(report):
        return sum(r["bytes"] or 0 for r in report["memory_account"] if r["kind"] == "parameters")

    with Watching(training.pid, budget=100) as watching:
        training("train", 20)
        watching.monitor.measure_memory()
        watching.until(lambda report: parameter_bytes(report) > 4 * 10 * 784)
    report = watching.report
    assert (calls(report)["aten::conv2d"], report["steps"][0]["count"]) == (20, 19)
    shapes = [
        each["tensors"][0] for op in report["ops"] for each in op["inputs"] if each["tensors"]
    ]
    assert {"dtype": "float32", "shape": (32, 1, 16, 16)} in shapes
    assert "train_one" in {row["function"] for row in report["functions"]}
    assert (notices_in(report), training.stderr) == ([], "")


def test_run_and_the_api(public_folder):
    """Both only wait a few seconds for the hooks, which is too short here."""
    program = (
        "import liveprof, time, torch\n"
        "with liveprof.profile() as profile:\n"
        "    while 'aten::neg' not in profile.report(): torch.ones(3).neg(), time.sleep(1)\n"
        "print(profile.report(format='json'))"
    )
    path = public_folder / "run.mcap"
    finished = liveprof(
        "run", "-o", path, "--", sys.executable, "-c", program, command=USERS_LIVEPROF
    )
    assert calls(json.loads(finished.stdout))["aten::neg"] > 0
    assert calls(report_of(path))["aten::neg"] > 0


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
    patient = patched_liveprof("import liveprof.selftest.runner as r; r.TIME_LIMIT_SECONDS = 590")
    finished = liveprof("selftest", command=(*AS_USER, *patient), cwd="/tmp")
    assert finished.returncode == 0, finished.stdout + finished.stderr
