"""`liveprof run --idle`. The lab has the tests under Yama."""

import sys

import pytest

from liveprof.attach.arch import Syscall
from liveprof.attach.connect import rendezvous
from liveprof.attach.inject.ptrace import Tracee
from liveprof.linux import proc
from tests.support.commands import LIVEPROF, Recording, calls, liveprof
from tests.support.files import refusal_of
from tests.support.shim import shim_files
from tests.support.system.pythons import each_python
from tests.support.waiting import until

IDLE = (*LIVEPROF, "run", "--idle", "--")


def test_it_becomes_the_command_with_its_signals_and_its_status():
    script = "grep SigIgn /proc/$$/status; echo $PPID; exit 7"
    idle, plain = (liveprof("sh", "-c", script, command=prefix) for prefix in (IDLE, ()))
    assert (idle.returncode, idle.stdout, idle.stderr) == (7, plain.stdout, "")


def test_viewers_come_and_go_with_no_ptrace(start, cleanup):
    target = start("plain", prefix=IDLE)
    assert not shim_files(target.pid)
    target("import_torch")
    assert rendezvous.find(target.pid)
    tracee = Tracee(target.pid)  # Now nobody else can trace it.
    for count in (2, 3):
        with Recording(target.pid) as recording:
            target("multiply", count)
        assert calls(recording.report)["aten::mm"] == count
    tracee.detach()
    assert target.finish() == (0, "")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_stand_by_too(start, method):
    target = start("idle_job", prefix=IDLE)
    assert rendezvous.find(target("start_worker", method))


def test_a_worker_that_is_forked_under_a_viewer_outlasts_it(start):
    target = start("idle_job", prefix=IDLE)
    with Recording(target.pid) as recording:
        worker = target("start_worker", "fork")
        recording.until(lambda report: worker in [each["pid"] for each in report["processes"]])
    until(lambda: not any("liveprof-counters" in each for each in shim_files(worker)))
    assert rendezvous.find(worker)


@each_python
def test_any_other_fork_has_one_thread_and_no_warning(start, python, tmp_path):
    (tmp_path / "numpy.py").touch()  # Most of these Pythons have no packages.
    target = start("plain", prefix=IDLE, python=python, env={"PYTHONPATH": str(tmp_path)})
    target("import_module", "numpy")
    for _ in range(3):
        until(lambda: len(proc.tids(target.pid)) == 2)
        assert target("fork_once") == [1, []]
    assert target.finish() == (0, "")


def test_a_signal_that_the_parent_ignores_stays_ignored():
    shell = ("sh", "-c", "trap '' PIPE; \"$@\"; true", "sh")
    idle, plain = (
        liveprof("grep", "SigIgn", "/proc/self/status", command=(*shell, *prefix))
        for prefix in (IDLE, ())
    )
    assert idle.stdout == plain.stdout != ""


@each_python
def test_a_native_fork_after_a_subinterpreter_is_unharmed(start, python, tmp_path):
    (tmp_path / "numpy.py").touch()
    target = start("plain", prefix=IDLE, python=python, env={"PYTHONPATH": str(tmp_path)})
    target("import_module", "numpy")
    assert target("fork_without_the_gil") == 7


def test_a_program_with_a_filter_of_its_own_is_left_alone(start):
    target = start("plain", prefix=IDLE)
    target("forbid", Syscall.SOCKET)
    target("import_module", "numpy")
    assert (shim_files(target.pid), target.finish()) == ([], (0, ""))


def test_it_takes_no_option_for_watching():
    assert "to `attach`" in refusal_of("run", "--idle", "--exact", "--", sys.executable)
