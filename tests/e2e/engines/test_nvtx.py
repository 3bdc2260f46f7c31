"""NVTX ranges, from the real package and the real header."""

import importlib.util
import sys
from pathlib import Path

import pytest

from liveprof.engines import ADAPTERS
from liveprof.shim import loader
from tests.support.commands import (
    LIVEPROF,
    Recording,
    before_findings,
    by_name,
    calls,
    liveprof,
    notices_of,
)
from tests.support.files import report_of, report_so_far
from tests.support.waiting import until


def callers(report):
    return {op["name"]: op["callers"][0]["name"] for op in report["ops"]}


def test_run_sees_every_range(start, tmp_path):
    path = tmp_path / "run.mcap"
    target = start(
        "ranges", python=sys.executable, prefix=(*LIVEPROF, "run", "--nvtx", "-o", path, "--")
    )
    target("work")
    assert not target("is_patched")
    assert target.finish() == (0, "")
    report = report_of(path)
    assert callers(report) == {
        "outer": None,
        "pushed": "outer",
        "decorated": "pushed",
        "started": None,
    }
    assert (set(calls(report).values()), notices_of(report["processes"][0])) == ({1}, [])


def test_a_late_attach_sees_some_and_says_which_and_leaves_no_patch(start):
    target = start("ranges")
    with Recording(target.pid, "--nvtx") as recording:
        target("work")
    assert callers(recording.report) == {"outer": None}
    assert "only `with nvtx.annotate` is shown" in recording.messages
    until(lambda: not target("is_patched"))


@pytest.mark.parametrize("way", ["attach", "run"])
def test_the_package_is_left_off_unless_it_is_asked_for(start, tmp_path, cleanup, way):
    path = tmp_path / "run.mcap"
    target = start("ranges", prefix=(*LIVEPROF, "run", "-o", path, "--") * (way == "run"))
    if way == "attach":
        path = cleanup.enter_context(Recording(target.pid)).path
    assert target("use_unchecked_arguments") == "DummyDomain"
    assert not target("is_patched")
    until(lambda: "Add --nvtx" in str(report_so_far(path)))
    assert target.finish() == (0, "")


def test_ranges_that_overlap_each_keep_their_own_time(start):
    target = start("ranges")
    with Recording(target.pid, "--nvtx") as recording:
        target("overlap")
    ops = by_name(recording.report["ops"])
    assert ops["second"]["total"] >= 50_000_000
    assert calls(recording.report) == {"first": 1, "second": 1}


def test_run_sees_the_ranges_of_a_native_program(compiled, tmp_path):
    (headers,) = importlib.util.find_spec("nvidia.nvtx").submodule_search_locations
    program = compiled("nvtx_ranges", "-I", Path(headers, "include"))
    finished = liveprof("run", "-o", tmp_path / "run.mcap", "--", program)
    assert (finished.returncode, finished.stdout + before_findings(finished.stderr)) == (0, "")
    report = report_of(tmp_path / "run.mcap")
    # A range that outlasts another was not called by it.
    assert callers(report) == {"outer": None, "registered": None, "wide 模": "registered"}
    (process,) = report["processes"]
    assert (set(calls(report).values()), process["engines"], notices_of(process)) == (
        {3},
        ["nvtx"],
        [],
    )


def test_run_watches_for_the_import_of_every_engine():
    assert {adapter.module for adapter in ADAPTERS} <= set(loader.WATCHED_IMPORTS)
