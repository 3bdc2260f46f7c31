"""Labels and NVTX ranges that overlap on one thread."""

import importlib.util
from pathlib import Path

import pytest

from tests.support.commands import LIVEPROF, by_name, calls
from tests.support.files import report_of
from tests.support.system.pythons import answer_of, each_python
from tests.support.target import Target
from tests.support.watching import Watching


@pytest.fixture(scope="module")
def target():
    with Target("overlapping") as program:
        yield program


def callers(report):
    return {op["name"]: {c["name"]: c["calls"] for c in op["callers"]} for op in report["ops"]}


@pytest.mark.parametrize(("way", "outer"), [("tasks", "server"), ("greenlets", None)])
def test_each_op_has_the_label_of_its_own_task_as_its_caller(target, way, outer):
    with Watching(target.pid, budget=1) as watching:
        target(f"serve_in_{way}", 400)
    found = callers(watching.report)
    assert found["even"] == found["odd"] == {outer: 200}
    assert (found["aten::sin"], found["aten::cos"]) == ({"even": 600}, {"odd": 600})
    assert (found["aten::neg"], watching.report["dropped"]) == ({outer: 400}, 0)


def test_labels_leave_room_for_ops_however_many_are_open(target):
    with Watching(target.pid) as watching:
        target("open_without_tasks", 300)
    assert (calls(watching.report), watching.report["dropped"]) == (
        {"open": 300, "aten::neg": 1},
        0,
    )


@each_python
def test_each_task_pops_its_own_nvtx_range(start, compiled, tmp_path, python):
    if answer_of(python, "sys.version_info >= (3, 15)") == "True":
        pytest.skip("3.15 runs sitecustomize before it is initialized, so --function starts late")
    (headers,) = importlib.util.find_spec("nvidia.nvtx").submodule_search_locations
    library = compiled("nvtx_library", "-shared", "-fPIC", "-I", Path(headers, "include"))
    prefix = (*LIVEPROF, "run", "--nvtx", "--function", "__main__:overlap", "-o", tmp_path / "run")
    target = start("task_ranges", library, python=python, prefix=(*prefix, "--"))
    durations = target("overlap")
    assert target.finish() == (0, "")
    report = report_of(tmp_path / "run")
    assert callers(report) == {"short": {None: 1}, "long": {None: 1}}
    for name, (inside, outside) in durations.items():
        assert inside <= by_name(report["ops"])[name]["total"] * 1.0001 <= outside * 1.0002
