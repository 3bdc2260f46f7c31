"""Loads the shim into a running process, by borrowing one thread for a few milliseconds."""

import contextlib
import time
from collections.abc import Iterator
from typing import BinaryIO

from liveprof.linux import proc
from liveprof.linux.maps import MemoryMap
from liveprof.linux.memory import Memory
from liveprof.linux.process import ProcessHandle
from liveprof.target import libc, preflight, rendezvous, safe_point, seccomp, syscalls
from liveprof.target.bootstrap import Bootstrap
from liveprof.target.borrowed_thread import BorrowedThread
from liveprof.target.ptrace import FaultError, Tracee
from liveprof.target.refusal import STILL_LOADING, RefusedError

SEARCH_SECONDS = 2.0
LOAD_SECONDS = 15.0  # The new thread waits for the loader, which a large import can hold for long.


class _UnsafePointError(Exception):
    pass


def inject(process: ProcessHandle, library: bytes, *, ignore_seccomp: bool = False) -> float:
    """Returns, once the shim is listening, for how many seconds the borrowed thread was paused."""
    preflight.check_state(process)
    # Before the maps are read, so that an exec at any later time shows as memory that is gone.
    with Memory(process.pid, writable=True) as memory:
        if not process.is_alive():
            raise ProcessLookupError
        injection = _Injection(process.pid, memory, library, ignore_seccomp=ignore_seccomp)
        library_file, pause = injection.run()
    with library_file:
        _await_shim(process, library_file)
    return pause


class _Injection:
    def __init__(self, pid: int, memory: Memory, library: bytes, *, ignore_seccomp: bool) -> None:
        self._pid = pid
        self._memory = memory
        self._ignore_seccomp = ignore_seccomp
        self._map = MemoryMap.of(pid)
        preflight.check_program(pid, self._map)
        self._libc = libc.find(memory, self._map)
        self._stack_limit = proc.soft_limit(pid, "Max stack size")
        self._bootstrap = Bootstrap(pid, library, memory, self._libc)

    def run(self) -> tuple[BinaryIO, float]:
        reason = "in a system call that must not be interrupted"
        for tid in self._candidates():
            try:
                self._check_filters_of(tid)
                started = time.perf_counter()
                with stopped(tid, self._memory, self._libc) as tracee:
                    library_file = self._start_shim(tracee)
                return library_file, time.perf_counter() - started
            except _UnsafePointError as objection:
                reason = str(objection)
            except proc.GONE:
                continue
        raise RefusedError(
            f"No thread of it could be borrowed safely: the last one was {reason}.",
            may_pass=True,
        )

    def _candidates(self) -> Iterator[int]:
        deadline = time.monotonic() + SEARCH_SECONDS
        while time.monotonic() < deadline:
            for tid in safe_point.threads_by_preference(self._pid):
                yield tid
                time.sleep(0.001)
                if time.monotonic() > deadline:
                    return
            time.sleep(0.001)
            self._map = MemoryMap.of(self._pid)

    def _check_filters_of(self, tid: int) -> None:
        """In a stop of its own, so that the thread does not wait while they are evaluated."""
        status = proc.status(self._pid, tid)
        if not seccomp.is_filtered(status):
            return
        with stopped(tid, self._memory, self._libc) as tracee:
            filters = tracee.seccomp_filters()
        if filters is not None:
            seccomp.refuse_fatal_filters(filters)
        elif not self._ignore_seccomp:
            seccomp.refuse_unread_filters(status)

    def _start_shim(self, tracee: Tracee) -> BinaryIO:
        objection = safe_point.objection(tracee.registers, self._map, self._libc, self._stack_limit)
        if objection:
            raise _UnsafePointError(objection)
        with BorrowedThread(tracee, self._memory, self._libc) as thread:
            return self._bootstrap.run(thread)


@contextlib.contextmanager
def stopped(tid: int, memory: Memory, its_libc: libc.Libc) -> Iterator[Tracee]:
    tracee = _seize(tid)
    try:
        is_running = tracee.stop()
        tracee.registers = syscalls.without_spurious_eintr(tracee.registers)
        if not is_running:
            raise RefusedError("It has just been stopped.", may_pass=True)
        if not its_libc.is_still_loaded(memory):
            raise RefusedError("It has just started another program.", may_pass=True)
        yield tracee
    except TimeoutError:
        raise RefusedError("A thread of it did not respond.", may_pass=True) from None
    except FaultError as fault:
        raise RefusedError(f"A call in it failed ({fault}), and was undone.") from None
    finally:
        # If it never stops, the kernel lets go of it when this process ends.
        with contextlib.suppress(ProcessLookupError, ChildProcessError, TimeoutError):
            tracee.detach()


def _seize(tid: int) -> Tracee:
    try:
        return Tracee(tid)
    except PermissionError:
        # The kernel says the same of a thread that is exiting, or that a debugger just took.
        status = proc.status(tid)
        if status["State"][0] in "ZX" or status["TracerPid"] != "0":
            raise ProcessLookupError from None
        raise


def _await_shim(process: ProcessHandle, library_file: BinaryIO) -> None:
    deadline = time.monotonic() + LOAD_SECONDS
    while rendezvous.find(process.pid) is None:
        if problem := library_file.read():
            reason = problem.rstrip(b"\0").decode(errors="replace")
            raise RefusedError(f"It could not load liveprof's library: {reason}.")
        if not process.is_alive():
            raise ProcessLookupError
        if time.monotonic() > deadline:
            raise RefusedError(STILL_LOADING, may_pass=True)
        time.sleep(0.002)
