"""Kernels and sandboxes whose `/proc` lacks a file or a line. The rest of it is the real one."""

import pytest

from liveprof.linux import proc
from tests.support.commands import by_name, calls, notices_of
from tests.support.watching import Watching


def watched(start):
    target = start("timed_ops", env={"OMP_NUM_THREADS": "1"})
    with Watching(target.pid) as watching:
        target("take_naps", 2, 0.001)
        watching.until(lambda report: by_name(report["threads"])["main"]["busy"] is not None)
    assert calls(watching.report) == {"test::nap": 2}
    return watching.report["processes"][0], by_name(watching.report["threads"])["main"]


@pytest.mark.parametrize("missing", ["schedstat", "cgroup", "limits", "cmdline", "environ"])
def test_a_missing_file_costs_only_its_own_fields(start, monkeypatch, missing):
    real_path = proc.path

    def path(pid, name, tid=None):
        return real_path(pid, "absent" if name == missing else name, tid)

    monkeypatch.setattr(proc, "path", path)
    process, thread = watched(start)
    assert (thread["waiting"] is None) == (missing == "schedstat")
    assert ("timed_ops.py" in process["command"]) == (missing != "cmdline")
    assert thread["voluntary_switches"] is not None
    assert (process["resident_bytes"] > 0, notices_of(process)) == (True, [])


@pytest.mark.parametrize("missing", ["ctxt_switches", "Cpus_allowed", "NSpid", "State", "Name"])
def test_a_missing_line_costs_only_its_own_fields(start, monkeypatch, missing):
    real_read = proc.read

    def read(pid, name, tid=None):
        lines = real_read(pid, name, tid).splitlines(keepends=True)
        return "".join(line for line in lines if name != "status" or missing not in line)

    monkeypatch.setattr(proc, "read", read)
    process, thread = watched(start)
    assert (thread["voluntary_switches"] is None) == (missing == "ctxt_switches")
    assert (process["cores"] is None) == (missing == "Cpus_allowed")
    assert (thread["waiting"] is not None, notices_of(process)) == (True, [])
