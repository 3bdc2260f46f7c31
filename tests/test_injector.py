"""Each hazard of entering a process: it is entered or refused, and in both cases unharmed."""

import concurrent.futures
import contextlib
import errno
import itertools
import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from liveprof import shim
from liveprof.linux import proc
from liveprof.linux.maps import MemoryMap
from liveprof.linux.process import ProcessHandle
from liveprof.target import entry, injector, libc, rendezvous
from liveprof.target.ptrace import Tracee
from liveprof.target.refusal import RefusedError
from liveprof.target.syscalls import Syscall
from tests.support.native import NativeTarget
from tests.support.shim import shim_files, subscribed
from tests.support.waiting import until

KILL_PROCESS, TRAP, RETURN_ERRNO = 0x80000000, 0x30000, 0x50000


def has_safe_moment(target):
    """On a crowded machine one search may find none. The monitor then tries again, too."""
    try:
        entry.enter(target.handle).close()
    except RefusedError as refusal:
        if refusal.may_pass and "borrowed safely" in str(refusal):
            return False
        raise
    return True


def assert_entered(target):
    until(lambda: has_safe_moment(target))
    with subscribed(target.pid) as subscription:
        subscription.request("flush")
    target.assert_unharmed()


def assert_refused(target, reason, **options):
    with pytest.raises(RefusedError, match=reason):
        entry.enter(target.handle, **options)
    target.assert_unharmed()


@pytest.mark.parametrize(
    "program",
    [
        *("sleeping", "epoll_wait", "accept_timeout", "vector_loop"),
        *("malloc_loop", "dlopen_loop", "setgid_loop", "signals"),
    ],
)
def test_a_busy_or_waiting_target_does_not_notice(compiled, program):
    for _ in range(8):
        with NativeTarget([compiled(program)]) as target:
            assert_entered(target)


@pytest.mark.parametrize("program", ["sleeping", "vector_loop", "signals"])
def test_the_injector_may_be_killed_at_any_step(compiled, program):
    for step in itertools.count(1):
        with NativeTarget([compiled(program)]) as target:
            command = [sys.executable, "-m", "tests.support.dying_injector", target.pid, step]
            status = subprocess.run(list(map(str, command))).returncode
            target.assert_unharmed()
            assert proc.status(target.pid)["TracerPid"] == "0"
        if status == 0:
            break
        assert status == -signal.SIGKILL
    assert step > 30


def test_code_of_an_allocator_under_any_name_is_not_interrupted(compiled):
    with NativeTarget([compiled("own_allocator", "-rdynamic", "-fno-builtin")]) as target:
        assert_refused(target, "inside the")


def test_a_large_write_is_not_cut_short(start_native):
    target = start_native("large_write", stdout=subprocess.PIPE)
    until(lambda: proc.read(target.pid, "syscall").startswith(f"{Syscall.WRITE.value} "))
    with pytest.raises(RefusedError, match="must not be interrupted"):
        entry.enter(target.handle)
    assert len(target.process.stdout.read(1 << 20)) == 1 << 20
    target.assert_unharmed()


def test_a_thread_short_of_stack_is_not_borrowed(start_native):
    assert_refused(start_native("small_stack"), "64 KiB of stack")


def test_a_target_that_keeps_replacing_itself_survives(start_native):
    target = start_native("exec_loop", "4000")
    library = shim.LIBRARY.read_bytes()
    for _ in range(15):
        with (
            contextlib.suppress(RefusedError, OSError, ValueError),
            pytest.MonkeyPatch.context() as patch,
        ):
            patch.setattr(injector, "LOAD_SECONDS", 0.05)
            injector.inject(target.handle, library)
        target.assert_unharmed()


def test_a_stopped_target_stays_stopped_and_can_be_entered_later(start_native):
    target = start_native("sleeping")
    os.kill(target.pid, signal.SIGSTOP)
    until(lambda: proc.stat(target.pid).is_stopped)
    with pytest.raises(RefusedError, match=f"kill -CONT {target.pid}"):
        entry.enter(target.handle)
    assert proc.stat(target.pid).is_stopped
    os.kill(target.pid, signal.SIGCONT)
    assert_entered(target)


def test_a_traced_target_is_refused(start_native):
    target = start_native("sleeping")
    tracee = Tracee(target.pid)
    assert_refused(target, f"debugger or tracer .*pid {os.getpid()}")
    tracee.detach()
    assert_entered(target)


def test_a_zombie_is_refused(start_native):
    target = start_native("sleeping")
    os.kill(target.pid, signal.SIGKILL)
    until(lambda: proc.stat(target.pid).has_exited)
    with pytest.raises(RefusedError, match="has exited"):
        entry.enter(target.handle)


def test_a_process_that_reuses_the_pid_is_not_touched(start_native):
    target = start_native("sleeping")
    earlier = ProcessHandle(target.pid, target.handle.start_ticks - 1)
    with pytest.raises(RefusedError, match="has exited"):
        entry.enter(earlier)
    assert not shim_files(target.pid)


@pytest.mark.parametrize(
    ("flags", "loader", "reason"),
    [
        (["-target", "x86_64-linux-none", "-static"], [], "linked statically"),
        (["-target", "x86-linux-none", "-static"], [], "not a 64-bit x86 program"),
        (["-target", "x86_64-linux-none", "-shared"], ["/lib/ld-musl-x86_64.so.1"], "uses musl"),
    ],
)
def test_a_program_without_our_kind_of_libc_is_refused(compiled, cleanup, flags, loader, reason):
    program = compiled("no_libc", "-nostdlib", "-Wl,-e,_start", *flags, output="".join(flags))
    try:
        process = subprocess.Popen([*loader, program])
    except OSError:
        pytest.skip(f"this machine cannot run {loader or flags}")
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)
    with pytest.raises(RefusedError, match=reason):
        entry.enter(ProcessHandle.find(process.pid))
    assert process.poll() is None


def test_a_libc_that_was_upgraded_on_disk(start_native, tmp_path):
    ours = libc.glibc_parts(MemoryMap.of(os.getpid()))["c"].path
    copy = tmp_path / "libc.so.6"
    shutil.copy(ours, copy)
    target = start_native("sleeping", env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert str(copy) in proc.read(target.pid, "maps")
    copy.unlink()
    copy.write_bytes(b"a newer libc")
    assert_entered(target)


@pytest.mark.parametrize("verdict", [KILL_PROCESS, TRAP])
@pytest.mark.parametrize("syscall", [Syscall.MEMFD_CREATE, Syscall.SOCKET])
def test_a_seccomp_filter_that_kills_is_refused(start_native, syscall, verdict):
    assert_refused(start_native("seccomp", str(syscall.value), str(verdict)), "seccomp filter")


@pytest.mark.parametrize(
    ("syscall", "reason"),
    [
        (Syscall.MEMFD_CREATE, "Calling memfd_create in it failed"),
        (Syscall.CLONE3, "Calling pthread_create in it failed"),
        (Syscall.OPENAT, "could not load .* cannot open shared object"),
        (Syscall.SOCKET, "could not open a socket"),
    ],
)
def test_a_call_that_fails_is_reported(start_native, syscall, reason):
    target = start_native("seccomp", str(syscall.value), str(RETURN_ERRNO | errno.EPERM))
    assert_refused(target, reason, ignore_seccomp=True)
    until(lambda: proc.tids(target.pid) == [target.pid])
    if syscall != Syscall.SOCKET:
        assert not shim_files(target.pid)


def test_a_seccomp_filter_on_another_call_is_no_obstacle(start_native):
    reboot = 169
    target = start_native("seccomp", str(reboot), str(KILL_PROCESS))
    entry.enter(target.handle, ignore_seccomp=True).close()
    assert_entered(target)


def test_a_target_out_of_descriptors_is_refused(start_native):
    target = start_native("sleeping")
    resource.prlimit(target.pid, resource.RLIMIT_NOFILE, (3, 3))
    assert_refused(target, "Too many open files")


def test_closed_standard_streams_stay_closed(start_native):
    target = start_native("closed_streams")
    with subscribed(target.pid):
        assert min(proc.descriptors(target.pid)) > 2


def test_viewers_that_start_together_load_one_shim(start_native):
    target = start_native("sleeping")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for connection in pool.map(entry.enter, [target.handle] * 4):
            connection.close()
    assert len(proc.tids(target.pid)) == 2


def test_a_second_attach_needs_no_ptrace(start_native):
    target = start_native("sleeping")
    assert_entered(target)
    tracee = Tracee(target.pid)  # Now nobody else can trace it.
    assert rendezvous.find(target.pid)
    assert_entered(target)
    tracee.detach()
