"""Each limit of a real cgroup, under v2 or v1, is reported as the kernel has it."""

import itertools
import os
from pathlib import Path

import pytest

from tests.lab.guest.fixtures import AS_USER, USERS_LIVEPROF, shell
from tests.support.commands import Recording

ROOT = Path("/sys/fs/cgroup")
MIB = 1 << 20
IS_V2 = os.environ.get("LAB_CGROUP_VERSION") == "2"
MOUNT = f"mount -t {'cgroup2' if IS_V2 else 'cgroup -o cpu,cpuset,memory'} cgroup {ROOT}"
needs_v2 = pytest.mark.skipif(not IS_V2, reason="cgroup v1 has no such limit")
serials = itertools.count()


class Group:
    def __init__(self, name, parent=None, *, cores=None, cpus="0-1", memory=None, high=None):
        above = parent.folder if parent else ROOT
        self.folder = above / name.format(next(serials))
        if IS_V2:
            (above / "cgroup.subtree_control").write_text("+cpu +cpuset +memory")
        self.folder.mkdir()
        settings = {
            "cpuset.cpus": cpus,
            "cpuset.mems": 0,
            "cpu.max" if IS_V2 else "cpu.cfs_quota_us": cores and round(cores * 100_000),
            "memory.max" if IS_V2 else "memory.limit_in_bytes": memory,
            "memory.high": high,
        }
        for file, value in settings.items():
            if value is not None:
                (self.folder / file).write_text(str(value))

    def add(self, target):
        (self.folder / "cgroup.procs").write_text(str(target.pid))

    @property
    def entering(self):
        return "sh", "-c", f'echo $$ > {self.folder}/cgroup.procs && exec "$@"', "sh"

    @property
    def as_container(self):
        """What runs behind this sees only this group, which it takes for the root."""
        remount = f'umount {ROOT} && {MOUNT} && exec "$@"'
        return *self.entering, "unshare", "-Cm", "sh", "-c", remount, "sh"


@pytest.fixture(scope="module", autouse=True)
def _mounted():
    shell(MOUNT)


def watch(target, *prefix):
    return Recording(target.pid, command=(*prefix, *USERS_LIVEPROF))


def await_finding(recording, kind):
    def found(report):
        return [each for each in report["findings"] if each["kind"] == kind]

    return found(recording.until(found))[0]


def limits_in(recording):
    return recording.report["processes"][0]["limits"]


@pytest.mark.smoke
def test_a_parents_quota_binds_through_a_busy_sibling(start):
    job = Group("job_{}", cores=0.4, memory=900 * MIB)
    target, sibling = (start("limited", prefix=AS_USER) for _ in range(2))
    Group("step_0", job, cores=0.3, cpus="1", memory=950 * MIB).add(target)
    Group("step_1", job).add(sibling)
    for each in (target, sibling):
        each("start_spinning", 2)
    with watch(target) as recording:
        finding = await_finding(recording, "cpu-throttled")
    assert f"cgroup {job.folder.name}'s quota of 0.4 cores" in finding["evidence"]
    assert finding["advice"].startswith("Raise the quota to 1: ask Slurm for --cpus-per-task=1.")
    expected = {"quota": 0.3, "cpuset": "1", "memory_max": 900 * MIB, "memory_high": None}
    expected |= {"quota_known": True, "memory_known": True, "launcher": "Slurm"}
    assert limits_in(recording).items() >= expected.items()
    assert "quota 0.3 cores, cpuset 1, memory.max 900 MiB, under Slurm" in recording.text


def test_with_no_limit_that_is_known(start):
    Group("free-{}").add(target := start("limited", prefix=AS_USER))
    with watch(target) as recording:
        pass
    expected = {"quota": None, "quota_known": True, "memory_max": None, "memory_known": True}
    assert limits_in(recording).items() >= expected.items()
    assert "allowed 2 cores" in recording.text


def test_a_sidecar_reads_them_through_the_process(start):
    pod = Group("kubepods-{}")
    container = Group("app", pod, cores=0.7, memory=600 * MIB)
    target = start("limited", prefix=(*container.as_container, *AS_USER))
    with watch(target, *Group("sidecar", pod).as_container) as recording:
        pass
    expected = {"quota": 0.7, "memory_max": 600 * MIB, "quota_known": False}
    assert limits_in(recording).items() >= expected.items()


def test_a_hidden_parents_limits_are_unknown(start):
    container = Group("app", Group("hidden-{}", cores=1.5, memory=900 * MIB))
    container.add(target := start("limited", prefix=AS_USER))
    with watch(target, *container.as_container) as recording:
        pass
    limits = limits_in(recording)
    assert (limits["quota"], limits["quota_known"]) == (None, False)
    # cgroup v1 tells each group the limit that it inherits.
    assert (limits["memory_max"], limits["memory_known"]) == (
        (None, False) if IS_V2 else (900 * MIB, True)
    )
    assert "allowed at most 2 cores" in recording.text
    assert "of the cgroups above is unknown" in recording.text


def test_a_narrow_cpuset_is_named_in_the_advice(start):
    Group("docker-{}", cpus="0").add(target := start("limited", prefix=AS_USER))
    target("start_spinning", 3)
    with watch(target) as recording:
        finding = await_finding(recording, "starvation")
    assert finding["advice"].endswith("widen its cpuset: give Docker 2 CPUs in --cpuset-cpus.")


@needs_v2
def test_memory_high_is_a_finding(start):
    Group("train-{}.service", high=40 * MIB).add(target := start("limited", prefix=AS_USER))
    target("start_taking", 80 * MIB)
    with watch(target) as recording:
        finding = await_finding(recording, "memory-throttled")
    assert "memory.high of 40.0 MiB" in finding["evidence"]
    assert "raise MemoryHigh= on its systemd unit" in finding["advice"]
    assert limits_in(recording)["memory_stalled"] > 0.1


@pytest.mark.parametrize("is_from_sidecar", [False, True])
def test_an_oom_kill_names_the_limit(start, is_from_sidecar):
    pod = Group("pod-{}")
    target = start("limited", prefix=(*Group("app", pod, memory=100 * MIB).as_container, *AS_USER))
    with watch(target, *Group("sidecar", pod).as_container * is_from_sidecar) as recording:
        target.send("start_taking", 200 * MIB)
        recording.wait()
    ending = recording.report["processes"][0]["exit"]
    assert (ending["oom_killed"], ending["memory_limit"]) == (True, 100 * MIB)
