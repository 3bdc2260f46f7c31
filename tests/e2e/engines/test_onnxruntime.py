"""The stock wheel of ONNX Runtime, and any others named in LIVEPROF_TEST_ENGINES."""

import pytest

from liveprof.engines import onnxruntime
from tests.support import models
from tests.support.commands import Recording, by_name, calls, notices_of
from tests.support.files import output_of
from tests.support.target import pythons_with
from tests.support.watching import Watching

pytestmark = pytest.mark.timeout(600)
each_wheel = pytest.mark.parametrize("python", pythons_with("onnxruntime"))
OUTPUT_BYTES = 32 * 384 * 4


@each_wheel
def test_nodes_and_counts_equal_its_own_profilers(start, python, tmp_path):
    target = start("onnx_session", models.minilm(), python=python)
    expected, unwatched = (
        target("run_under_its_profiler", 7, str(tmp_path / "own")),
        target("run", 2),
    )
    with Recording(target.pid, "--exact") as recording:
        assert target("run", 7) == unwatched
    report = recording.report
    assert calls({"ops": report["modules"]}) == expected["nodes"]
    version = report["processes"][0]["engine_versions"]["onnxruntime"]
    if int(version.split(".")[1]) >= 24:
        assert calls(report) == expected["types"]
    softmax = by_name(report["ops"])["Softmax"]["inputs"][0]["tensors"]
    assert softmax == [{"dtype": "float32", "shape": [1, 12, 32, 32]}]
    (run,) = report["spans"]
    assert (run["name"], run["kind"], run["calls"]) == ("run", "step", 7)
    assert sum(op["self"] for op in report["ops"]) < run["total"]
    assert (notices_of(report["processes"][0]), target.finish()) == ([], (0, ""))


@each_wheel
def test_only_what_the_program_keeps_stays_live(start, python):
    target = start("onnx_session", models.minilm(), python=python)
    error = target("fail")
    with Recording(target.pid) as recording:
        target("run", 20)
        assert target("fail") == error
        target("run", 3, True)
    (memory,) = recording.report["memory"]
    assert memory["allocations"] - memory["frees"] == 3
    assert memory["live_bytes"] == 3 * OUTPUT_BYTES < memory["peak_bytes"]


def test_two_engines_in_one_process(start):
    target = start("onnx_session", models.minilm())
    target("multiply_in_torch")
    with Recording(target.pid) as recording:
        target("run", 1)
        target("multiply_in_torch")
    report = recording.report
    assert report["processes"][0]["engines"] == ["pytorch", "onnxruntime"]
    assert (calls(report)["aten::mm"], calls(report)["Softmax"]) == (1, 6)
    ops = by_name(report["ops"])
    dtypes = [ops[name]["inputs"][0]["tensors"][0]["dtype"] for name in ("aten::mm", "Softmax")]
    assert dtypes == ["float32", "float32"]


def test_ops_of_one_name_in_two_engines_are_two_rows(start):
    target = start("onnx_session", models.minilm())
    target("multiply_in_torch")
    with Recording(target.pid) as recording:
        target("run", 1)
        target("label_in_torch", "Softmax")
        recording.stop()
        text = output_of("report", recording.path)
    rows = {op["engine"]: op["calls"] for op in recording.report["ops"] if op["name"] == "Softmax"}
    assert rows == {"onnxruntime": 6, "pytorch": 1}
    assert "Softmax (ONNX Runtime)" in text


def test_a_free_on_a_thread_of_liveprofs_counts(start):
    target = start("onnx_session", models.minilm())
    (memory,) = target("have_the_profilers_thread_free_an_output")["memory"]
    assert (memory["live_bytes"], memory["exact"]) == (0, True)
    assert memory["frees"] == memory["allocations"] > 0


def test_an_unknown_version_still_shows_ops(start, monkeypatch):
    monkeypatch.setattr(onnxruntime, "KNOWN_VERSIONS", ((1, 0), (1, 1)))
    target = start("onnx_session", models.minilm())
    with Watching(target.pid) as watching:
        target("run", 1)
    assert "does not know ONNX Runtime 1.32.0, so ops go by their C++ class" in watching.notices
    report = watching.report
    assert (calls(report)["Softmax"], report["modules"], report["memory"]) == (6, [], [])


def test_a_kernel_does_not_get_the_names_of_one_that_had_its_address(start):
    target = start("onnx_session", models.minilm())
    with Watching(target.pid) as watching:
        target("run_brief_sessions", ["Sin", "Cos"] * 20)
    assert calls(watching.report) == {"Sin": 20, "Cos": 20}
    assert [node["calls"] for node in watching.report["modules"]] == [1] * 40
