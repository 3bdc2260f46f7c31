"""Other users, namespaces and wrappers, and `liveprof doctor`."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from liveprof.attach.connect import rendezvous
from liveprof.linux import proc, yama
from liveprof.linux.process import ProcessHandle
from tests.support.commands import LIVEPROF, Recording, by_name, calls, liveprof
from tests.support.native import NativeTarget
from tests.support.shim import is_root_with, shim_files, subscribed
from tests.support.waiting import until
from tests.support.watching import Watching

needs_root = pytest.mark.skipif(
    not is_root_with("setpriv", "--reuid=60001", "unshare", "--help"),
    reason="needs root and setpriv",
)
needs_namespaces = pytest.mark.skipif(
    not is_root_with("unshare", "-Urpfmn", "--mount-proc", "true"), reason="may not make namespaces"
)


def as_user(uid):
    """It may read any file, since this Python may be in root's home, but has no other right."""
    caps = ("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search")
    return ("setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", *caps)


ALICE, BOB = as_user(60001), as_user(60002)
WITHOUT_PTRACE = ("setpriv", "--bounding-set=-sys_ptrace")


@needs_root
@pytest.mark.parametrize("viewer", [ALICE, ()], ids=["same user", "root"])
def test_an_unprivileged_target(start, viewer):
    if viewer and yama.scope():
        pytest.skip("Yama forbids it")
    target = start("tensors", prefix=ALICE)
    with Recording(target.pid, command=(*viewer, *LIVEPROF)) as recording:
        target("add", 5)
    assert calls(recording.report) == {"aten::add": 5}


@needs_root
def test_another_user_can_neither_subscribe_nor_control_and_is_told_the_fix(start, cleanup):
    target = start("plain", prefix=ALICE)
    cleanup.enter_context(subscribed(target.pid))
    path = f"/proc/{target.pid}/fd/{rendezvous.find(target.pid).name}"
    connect = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
    assert liveprof(path, command=(*ALICE, sys.executable, "-c", connect)).returncode == 0
    assert "PermissionError" in liveprof(path, command=(*BOB, sys.executable, "-c", connect)).stderr

    with Recording(target.pid, command=(*BOB, *LIVEPROF), status=1) as recording:
        pass
    assert "It belongs to another user (uid 60001)." in recording.messages
    fix = f"sudo {sys.executable} -m liveprof record {target.pid} --exact --heap-budget 0 -o /"
    assert fix in recording.messages
    assert by_name(recording.report["threads"])["main"]["tid"] == target.pid


@needs_root
@pytest.mark.parametrize(
    ("env", "fix"),
    [({}, "--cap-add SYS_PTRACE"), ({"KUBERNETES_SERVICE_HOST": "x"}, "securityContext")],
)
def test_root_without_the_capability(start, env, fix):
    inherited = {k: v for k, v in os.environ.items() if k != "KUBERNETES_SERVICE_HOST"}
    target = start("plain", prefix=ALICE)
    finished = liveprof(
        "doctor", target.pid, command=(*WITHOUT_PTRACE, *LIVEPROF), env=inherited | env
    )
    assert finished.returncode == 1
    assert fix in finished.stdout


@needs_root
def test_an_undumpable_target(compiled, cleanup):
    undumpable = cleanup.enter_context(NativeTarget([*ALICE, compiled("undumpable")]))
    assert "not dumpable" in liveprof("doctor", undumpable.pid, command=(*ALICE, *LIVEPROF)).stdout


@needs_root
@pytest.mark.skipif(bool(yama.scope()), reason="Yama is in the way before the filter")
def test_a_filter_that_cannot_be_read(compiled, cleanup):
    filtered = cleanup.enter_context(NativeTarget([*ALICE, compiled("seccomp"), "169", "0"]))
    finished = liveprof("doctor", filtered.pid, command=(*ALICE, *LIVEPROF))
    assert "--ignore-seccomp" in finished.stdout


@needs_root
def test_under_sudo_the_recording_belongs_to_who_asked(start):
    env = os.environ | {"SUDO_UID": "60001", "SUDO_GID": "60002"}
    with Recording(start("plain").pid, env=env) as recording:
        assert (recording.path.stat().st_uid, recording.path.stat().st_gid) == (60001, 60002)


def contained(*, has_shared_memory):
    """New PID, mount, network and user namespaces, in which nothing can be written."""
    hidden = ["/run", "/var/tmp"] + ["/dev/shm"] * (not has_shared_memory)
    script = "".join(f"mount -t tmpfs -o ro none {folder} && " for folder in hidden)
    # Read-only and not hidden, since the tests themselves may be in it.
    script += "mount --rbind /tmp /tmp && mount -o remount,bind,ro /tmp && "
    script += 'mount -o remount,bind,ro / && exec "$@"'
    return ("unshare", "-Urpfmn", "--mount-proc", "--kill-child", "sh", "-c", script, "sh")


@needs_namespaces
@pytest.mark.parametrize(("has_shared_memory", "route"), [(True, "fd"), (False, "abstract")])
def test_a_container_with_a_read_only_root(start, has_shared_memory, route):
    target = start("timed_ops", prefix=contained(has_shared_memory=has_shared_memory))
    (inner,) = psutil.Process(target.pid).children()
    assert target.own_pid == 1
    with Watching(inner.pid) as watching:
        target("start_hanging")
        report = watching.until(lambda r: by_name(r["threads"]).get("stuck", {}).get("stack"))
        assert rendezvous.find(inner.pid).kind == route
    stuck = by_name(report["threads"])["stuck"]
    assert stuck["stack"][0]["op"] == "test::hang"
    assert stuck["tid"] in proc.tids(inner.pid)
    assert target.stderr == ""


@needs_root
@needs_namespaces
def test_an_abstract_socket_turns_other_users_away(start, cleanup):
    mounts = "".join(
        f"mount -o bind,ro {f} {f} && " for f in ("/dev/shm", "/tmp", "/run", "/var/tmp")
    )
    target = start(
        "plain", prefix=("unshare", "-m", "sh", "-c", mounts + 'exec "$@"', "sh", *ALICE)
    )
    cleanup.enter_context(subscribed(target.pid))
    route = rendezvous.find(target.pid)
    hello = (
        "import socket, sys; from liveprof.protocol import codec\n"
        "s = socket.socket(socket.AF_UNIX); s.connect('\\0' + sys.argv[1])\n"
        "s.send(codec.frame({'request': 'hello', 'id': 1, 'lease': 10**9, 'log': False}))\n"
        "print(bool(s.recv(1)))"
    )
    answers = [
        liveprof(route.name, command=(*user, sys.executable, "-c", hello)) for user in (ALICE, BOB)
    ]
    assert (route.kind, [each.stdout == "True\n" for each in answers]) == (
        "abstract",
        [True, False],
    )


def test_the_pid_of_a_wrapper_leads_to_the_python_beneath(start, cleanup):
    shell = ("sh", "-c", '"$@"; true', "sh")
    target = start("plain", prefix=(*shell, *shell))
    cleanup.callback(os.kill, target.own_pid, signal.SIGKILL)
    with Recording(target.pid) as recording:
        pass
    assert f"is a wrapper around Python, pid {target.own_pid}" in recording.messages
    assert [process["pid"] for process in recording.report["processes"]] == [target.own_pid]


def test_several_pythons_with_no_engine_beneath_a_wrapper_are_not_entered(start, cleanup):
    target = start("plain", prefix=("sh", "-c", 'exec 3<&0; "$@" <&3 & "$@"; true', "sh"))
    pids = [target.own_pid, target.answer()]
    for pid in pids:
        cleanup.callback(os.kill, pid, signal.SIGKILL)
    with Recording(target.pid) as recording:
        pass
    assert [each["pid"] for each in recording.report["processes"]] == [target.pid]
    assert list(map(shim_files, pids)) == [[], []]


@needs_namespaces
def test_a_pid_that_is_really_reused_is_not_taken_for_the_old_process():
    program = """
import pathlib, subprocess
from liveprof.linux.process import ProcessHandle
from tests.support.watching import Watching
from tests.support.waiting import until

def sleeper():
    pathlib.Path("/proc/sys/kernel/ns_last_pid").write_text("499")
    return subprocess.Popen(["sleep", "600"])

old = sleeper()
with Watching(old.pid) as watching:
    watching.until(lambda report: report["duration"] > 1e8)
    old.kill(), old.wait()
    new = sleeper()
    until(lambda: watching.monitor.have_all_exited)
print(old.pid == new.pid, [each["ending"] for each in watching.report["processes"]])
"""
    finished = liveprof(command=("unshare", "-pf", "--mount-proc", sys.executable, "-c", program))
    assert finished.stdout == "True ['exit']\n", finished.stderr


def test_doctor_diagnoses_without_touching(start):
    target = start("tensors")
    switches = proc.status(target.pid)["voluntary_ctxt_switches"]
    finished = liveprof("doctor", target.pid)
    assert finished.returncode == 0
    assert "It can be attached to" in finished.stdout
    assert "engine      PyTorch" in finished.stdout
    assert int(proc.status(target.pid)["voluntary_ctxt_switches"]) <= int(switches) + 1
    assert not shim_files(target.pid)
    assert liveprof("doctor").returncode == 0


@pytest.mark.parametrize("has_shim", [False, True])
def test_a_stopped_process_is_shown_from_outside_and_entered_once_it_resumes(
    start, cleanup, has_shim
):
    target = start("tensors")
    if has_shim:
        cleanup.enter_context(subscribed(target.pid))
    os.kill(target.pid, signal.SIGSTOP)
    until(lambda: ProcessHandle.find(target.pid).stat().is_stopped)
    with Watching(target.pid) as watching:
        assert "stopped" in watching.notices
        assert by_name(watching.report["threads"])["main"]["state"] == "stopped"
        os.kill(target.pid, signal.SIGCONT)
        watching.until(lambda report: report["memory"] and "stopped" not in watching.notices)


@pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")
def test_a_debugger_can_still_attach_afterwards(start_native):
    target = start_native("sleeping")
    with subscribed(target.pid):
        command = ["gdb", "-batch", "-nx", "-p", str(target.pid), "-ex", "info sharedlibrary"]
        listing = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
    assert f"/proc/{target.pid}/fd/" in listing
