"""A process that has ended takes up no place, thread or descriptor in the viewer."""

import gc
import os
import sys
import threading

from liveprof.linux.process import ProcessHandle
from liveprof.monitor.hosts import local_host
from tests.support.commands import before_findings, calls, liveprof, patched_liveprof
from tests.support.files import report_of
from tests.support.waiting import until
from tests.support.watching import Watching

# Each child imports liveprof, and so waits until it is watched.
MANY_CHILDREN_THEN_A_WORKER = """
import subprocess, sys
for _ in range(6):
    subprocess.run([sys.executable, "-c", "import liveprof"])
work = "import torch; x = torch.ones(9); [x.erf() for _ in range(100)]"
subprocess.run([sys.executable, "-c", work])
"""


def test_run_watches_a_worker_after_more_ended_processes_than_the_limit(tmp_path):
    command = patched_liveprof("import liveprof.monitor.hosts.local_host as h; h.MAX_PROCESSES = 2")
    program = (sys.executable, "-c", MANY_CHILDREN_THEN_A_WORKER)
    finished = liveprof("run", "--exact", "-o", tmp_path / "run", "--", *program, command=command)
    assert (finished.returncode, before_findings(finished.stderr)) == (0, "")
    assert calls(report_of(tmp_path / "run"))["aten::erf"] == 100


def test_each_limit_refuses_a_process_only_while_the_others_live(start, monkeypatch):
    monkeypatch.setattr(local_host, "MAX_PROCESSES", 3)
    monkeypatch.setattr(local_host, "MAX_MINOR_PROCESSES", 2)
    targets = [start("plain") for _ in range(4)]
    third, fourth = (ProcessHandle.find(each.pid) for each in targets[2:])
    with Watching(targets[0].pid, targets[1].pid) as watching:
        host = watching.monitor.local
        assert not host.watch(third, is_minor=True)
        assert host.watch(third)
        assert not host.watch(fourth)
        assert (host.unwatched, "Too many processes" in watching.notices) == (2, True)
        for target in targets[:2]:
            assert target.finish() == (0, "")
        assert host.watch(fourth, is_minor=True)


def test_ended_processes_keep_no_thread_or_descriptor(start, cleanup):
    def held():
        return set(threading.enumerate()), set(os.listdir("/proc/self/fd"))

    def is_back_to_before():
        return all(now <= earlier for now, earlier in zip(held(), before, strict=True))

    gc.disable()  # The viewer collects seldom, so nothing may wait for that.
    cleanup.callback(gc.enable)
    targets = [start("handlers") for _ in range(3)]
    with Watching(functions=("__main__:handle",)) as watching:
        host, before = watching.monitor.local, held()
        handles = [ProcessHandle.find(each.pid) for each in targets]
        for handle in handles:
            host.watch(handle).refresh_now(30)
        assert sum(thread.name == "subscription" for thread in held()[0] - before[0]) == 3
        for target in targets:
            target.process.kill()
            target.process.wait()
        until(is_back_to_before, describe=lambda: f"{before}\n{held()}")
        assert (host.watch(handles[0]), host.process_monitors) == (None, [])
