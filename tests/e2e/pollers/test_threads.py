"""Threads and cores of real processes."""

import os

import pytest

from liveprof.pollers.threads import group_of
from tests.support.commands import by_name
from tests.support.system.cgroups import CpuGroup
from tests.support.watching import Watching


def members(report, group):
    return [thread for thread in report["threads"] if thread["group"] == group]


def test_threads_that_share_one_core_show_as_waiting(start):
    target = start("plain")
    os.sched_setaffinity(target.pid, [min(os.sched_getaffinity(0))])
    target("start_spinners", 3)
    target("start_idle_pool", 4)
    with Watching(target.pid) as watching:
        report = watching.until(lambda r: r["duration"] > 2e9 and members(r, "spinner"))

    spinners, idle = members(report, "spinner"), members(report, "loader")
    assert sorted(thread["name"] for thread in spinners) == ["spinner-0", "spinner-1", "spinner-2"]
    assert report["processes"][0]["cores"] == 1
    assert sum(thread["busy"] for thread in spinners) <= 1.05
    for thread in spinners:
        # Always ready to run, however loaded the machine is.
        assert thread["busy"] + thread["waiting"] == pytest.approx(1, abs=0.1)
        assert thread["waiting"] > thread["busy"] > 0
        assert thread["forced_switches"] > 0
    assert [(thread["busy"] < 0.01, thread["state"]) for thread in idle] == [(True, "asleep")] * 4


def test_openmp_workers_are_grouped(start):
    target = start("plain", env={"OMP_NUM_THREADS": "4", "MKL_DYNAMIC": "false"})
    target("import_torch")
    with Watching(target.pid) as watching:
        target("multiply", 3)
        report = watching.until(lambda report: len(members(report, "openmp")) == 3)
    assert by_name(report["threads"])["main"]["tid"] == target.pid


def test_a_real_cgroup_quota_limits_the_cores(start, cleanup):
    group = CpuGroup(cleanup, cores=0.5)
    group.add(target := start("plain"))
    with Watching(target.pid) as watching:
        assert watching.report["processes"][0]["cores"] == 0.5


@pytest.mark.parametrize(
    ("name", "group"),
    [
        ("ThreadPoolExecutor-0_13", "ThreadPoolExecutor-0"),
        ("Thread-7 (_pin_memory_loop)", "Thread (_pin_memory_loop)"),
        ("pt_autograd_1", "pt_autograd"),
        ("uvicorn", "uvicorn"),
        ("42", "42"),
    ],
)
def test_pools_are_known_by_name(name, group):
    assert group_of(name) == group
