"""Each hazard of entering a process: it is entered or refused, and in both cases unharmed."""

import concurrent.futures
import contextlib
import errno
import itertools
import os
import platform
import resource
import shutil
import signal
import socket
import subprocess
import sys
import types

import pytest

from liveprof import shim
from liveprof.attach.arch import Syscall
from liveprof.attach.checks import preflight
from liveprof.attach.connect import entry, rendezvous
from liveprof.attach.inject import injector, libc, syscalls, transfers, waits
from liveprof.attach.inject.borrowed_thread import BorrowedThread
from liveprof.attach.inject.injector_process import Way
from liveprof.attach.inject.ptrace import Tracee
from liveprof.attach.refusal import RefusedError
from liveprof.linux import proc
from liveprof.linux.maps import MemoryMap
from liveprof.linux.memory import Memory
from liveprof.linux.process import ProcessHandle
from tests.support.native import NativeTarget
from tests.support.shim import shim_files, subscribed
from tests.support.waiting import until

WAITS = (Syscall.EPOLL_WAIT, Syscall.EPOLL_PWAIT, Syscall.RT_SIGTIMEDWAIT, Syscall.RECVFROM)
FIRST_GLIBC_WITH_CLONE3 = "2.34" if platform.machine() == "x86_64" else "2.38"
THREAD_START = (
    Syscall.CLONE3 if platform.libc_ver()[1] >= FIRST_GLIBC_WITH_CLONE3 else Syscall.CLONE
)
KILL_PROCESS, TRAP, RETURN_ERRNO = 0x80000000, 0x30000, 0x50000


def has_safe_moment(target):
    """On a crowded machine one search may find none. The monitor then tries again, too."""
    try:
        entry.enter(target.handle).close()
    except RefusedError as refusal:
        if refusal.may_pass:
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
        entry.enter(target.handle, Way(**options))
    target.assert_unharmed()


@pytest.mark.parametrize(
    "program",
    [
        *("sleeping", "epoll_wait", "accept_timeout", "vector_loop"),
        *("malloc_loop", "dlopen_loop", "setgid_loop", "signals"),
    ],
)
def test_a_busy_or_waiting_target_does_not_notice(compiled, program):
    for _ in range(5):
        with NativeTarget([compiled(program)]) as target:
            threads = proc.tids(target.pid)
            assert_entered(target)
            until(lambda threads=threads, pid=target.pid: proc.tids(pid) == threads)
            assert_entered(target)  # This time, the library is there already.


@pytest.mark.parametrize(
    "program",
    [
        "sleeping",
        *(pytest.param(each, marks=pytest.mark.exhaustive) for each in ("vector_loop", "signals")),
    ],
)
@pytest.mark.slow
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
    target = start_native("large_write", stdout=subprocess.PIPE, pipesize=1 << 16)
    until(lambda: proc.read(target.pid, "syscall").startswith(f"{Syscall.WRITE.value} "))
    with pytest.raises(RefusedError, match="must not be interrupted"):
        entry.enter(target.handle)
    assert len(target.process.stdout.read(1 << 20)) == 1 << 20
    target.assert_unharmed()


def test_a_thread_short_of_stack_is_not_borrowed(start_native):
    assert_refused(start_native("small_stack"), "64 KiB of stack")


@pytest.mark.parametrize("step", ["check_room", "check_not_exiting", "_seize", "_await_shim"])
def test_a_target_that_replaces_itself_in_the_middle_survives(start_native, monkeypatch, step):
    target = start_native("exec_on_request", stdin=subprocess.PIPE, bufsize=0)
    owner = next(each for each in (preflight, injector, injector._Injection) if hasattr(each, step))
    own_step, replacements = getattr(owner, step), []

    def after_an_exec(*arguments):
        if not replacements:
            target.process.stdin.write(b"!")
            replacements.append(until(lambda: "again" in proc.read(target.pid, "cmdline")))
            target.await_beats()
        return own_step(*arguments)

    monkeypatch.setattr(owner, step, after_an_exec)
    with pytest.raises((RefusedError, OSError)):
        injector.inject(target.handle, shim.LIBRARY.read_bytes())
    assert replacements
    assert not shim_files(target.pid)
    assert_entered(target)


@pytest.mark.parametrize(
    ("kind", "result"),
    [("epoll", 0), ("signal", -1), ("timeout", -1), ("all", 200), ("least", 200)],
)
def test_a_wait_that_a_stop_would_change_is_sat_out(start_native, kind, result):
    target = start_native("waiting", kind, stdout=subprocess.PIPE)
    until(lambda: target.counters.beats == 50)
    until(lambda: (call := waits.current_call(target.pid, target.pid)) and call.number in WAITS)
    switches = proc.status(target.pid)["voluntary_ctxt_switches"]
    with pytest.raises(RefusedError, match="keeps trying") as refusal:
        injector.inject(target.handle, shim.LIBRARY.read_bytes())
    assert refusal.value.may_pass
    assert int(proc.status(target.pid)["voluntary_ctxt_switches"]) <= int(switches) + 2
    assert int(target.process.stdout.readline().split()[0]) == result
    assert_entered(target)


def in_long_wait(start_native, kind):
    target = start_native("waiting", kind, stdout=subprocess.PIPE)
    until(lambda: target.counters.beats == 50 and waits.current_call(target.pid, target.pid))
    return target


def test_a_sleep_goes_on_with_the_time_that_is_left(start_native):
    target = in_long_wait(start_native, "sleep")
    entry.enter(target.handle).close()
    call = until(lambda: waits.current_call(target.pid, target.pid))
    assert call.number == Syscall.RESTART_SYSCALL


@contextlib.contextmanager
def borrowed(target):
    """Whatever its main thread is waiting in."""
    with Memory(target.pid, writable=True) as memory:
        its_libc = libc.find(memory, MemoryMap.of(target.pid))
        with (
            injector.stopped(target.pid, memory, its_libc, lambda _: False) as tracee,
            BorrowedThread(tracee, memory, its_libc) as thread,
        ):
            assert thread.syscall(Syscall.GETPID) == target.pid
            yield


def test_a_signal_that_comes_while_a_thread_is_borrowed_ends_its_wait(start_native):
    target = in_long_wait(start_native, "pause")
    with borrowed(target):
        os.kill(target.pid, signal.SIGUSR1)
    target.assert_unharmed()
    assert target.process.stdout.readline().startswith(b"-1 ")


@pytest.mark.parametrize(("kind", "result"), [("epoll", 0), ("timeout", -1)])
def test_a_wait_that_our_stop_breaks_is_made_again(start_native, kind, result):
    target = in_long_wait(start_native, kind)
    with borrowed(target):
        pass
    returned, milliseconds = map(int, target.process.stdout.readline().split())
    assert (returned, milliseconds > 3900) == (result, True)


def stop_in_a_transfer(target):
    def is_in_one():
        call = waits.current_call(target.pid, target.pid)
        return call and syscalls.moves_data(call.number)

    until(is_in_one)
    with Memory(target.pid, writable=True) as memory:
        its_libc = libc.find(memory, MemoryMap.of(target.pid))
        with (
            pytest.raises(injector.UnsafePointError),
            injector.stopped(target.pid, memory, its_libc, bool),
        ):
            pass


@pytest.mark.parametrize("call", ["write", "writev", "sendmsg"])
def test_a_write_that_begins_just_as_we_stop_its_thread_is_finished(start_native, call):
    ours, its = socket.socketpair()
    with ours, its:
        target = start_native("large_write", call, stdout=its)
        stop_in_a_transfer(target)
        assert ours.recv(1 << 20, socket.MSG_WAITALL) == bytes(i % 251 for i in range(1 << 20))
    target.assert_unharmed()


@pytest.mark.parametrize("kind", ["all", "message"])
def test_a_whole_receive_that_begins_just_as_we_stop_its_thread_is_finished(start_native, kind):
    target = start_native("waiting", kind, stdout=subprocess.PIPE)
    stop_in_a_transfer(target)
    assert target.process.stdout.readline().startswith(b"200 ")
    target.assert_unharmed()


@pytest.mark.parametrize("family", [socket.AF_UNIX, socket.AF_INET])
@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_a_short_datagram_is_not_taken_for_a_cut_receive(family, kind):
    with socket.socket(family, kind) as connection, Memory(os.getpid()) as memory:
        arguments = (connection.fileno(), 4096, 200, socket.MSG_WAITALL)
        registers = types.SimpleNamespace(
            syscall_number=Syscall.RECVFROM, syscall_arguments=arguments, result=50
        )
        rest = transfers.rest_of(os.getpid(), registers, memory)
    assert rest == [(4096 + 50, 150)] * (kind == socket.SOCK_STREAM)


def test_it_ends_with_its_own_last_thread(start_native):
    target = start_native("last_thread", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with subscribed(target.pid):
        assert target.process.communicate(timeout=30) == (b"result", None)
    assert target.process.returncode == 0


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


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is written for x86-64")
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
@pytest.mark.parametrize("syscall", [Syscall.MEMFD_CREATE, Syscall.SOCKET, Syscall.RT_SIGACTION])
def test_a_seccomp_filter_that_kills_is_refused(start_native, syscall, verdict):
    assert_refused(start_native("seccomp", str(syscall.value), str(verdict)), "seccomp filter")


@pytest.mark.parametrize(
    ("syscall", "reason"),
    [
        (Syscall.MEMFD_CREATE, "Calling memfd_create in it failed"),
        (THREAD_START, "Calling pthread_create in it failed"),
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
    target = start_native("seccomp", str(Syscall.SEMOP.value), str(KILL_PROCESS))
    entry.enter(target.handle, Way(ignore_seccomp=True)).close()
    assert_entered(target)


def test_a_target_out_of_descriptors_is_refused(start_native):
    target = start_native("sleeping")
    resource.prlimit(target.pid, resource.RLIMIT_NOFILE, (3, 3))
    assert_refused(target, "limit on open files")


def test_closed_standard_streams_stay_closed(start_native):
    target = start_native("closed_streams")
    with subscribed(target.pid):
        assert min(proc.descriptors(target.pid)) > 2


def test_viewers_that_start_together_load_one_shim(start_native, cleanup):
    target = start_native("sleeping")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for connection in pool.map(entry.enter, [target.handle] * 4):
            cleanup.enter_context(connection)
    assert len(proc.tids(target.pid)) == 2


def test_a_second_viewer_needs_no_ptrace(start_native):
    target = start_native("sleeping")
    with subscribed(target.pid):
        tracee = Tracee(target.pid)  # Now nobody else can trace it.
        assert_entered(target)
        tracee.detach()


def test_our_thread_goes_with_the_last_viewer_and_the_library_is_used_again(start_native):
    target = start_native("sleeping")
    descriptors = proc.descriptors(target.pid)
    for _ in range(3):
        assert_entered(target)
        until(lambda: proc.tids(target.pid) == [target.pid])
        assert rendezvous.find(target.pid) is None
        (library,) = proc.descriptors(target.pid).items() - descriptors.items()
        assert library[0] > 32
    assert (
        sum("liveprof" in each.path and each.is_executable for each in MemoryMap.of(target.pid))
        == 1
    )
