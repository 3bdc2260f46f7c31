"""Loads the shim into a running process, by borrowing one thread for a few milliseconds."""

import contextlib
import errno
import functools
import itertools
import os
import time
from collections.abc import Callable, Collection, Iterator
from typing import BinaryIO

from liveprof.attach.arch import Syscall
from liveprof.attach.checks import preflight, seccomp
from liveprof.attach.inject import libc, resident, safe_point, syscalls, transfers
from liveprof.attach.inject.bootstrap import Bootstrap, is_being_loaded
from liveprof.attach.inject.borrowed_thread import BorrowedThread, call_failure
from liveprof.attach.inject.ptrace import FaultError, Tracee
from liveprof.attach.refusal import RefusedError
from liveprof.cpython.heap import UnreadableError
from liveprof.cpython.interpreter import Interpreter
from liveprof.cpython.stacks import StackReader
from liveprof.linux import elf, proc
from liveprof.linux.maps import MemoryMap
from liveprof.linux.memory import Memory
from liveprof.linux.process import ProcessHandle

SEARCH_TIMEOUT = 2.0
LOAD_TIMEOUT = 15.0  # The new thread waits for the loader, which a large import can hold for long.
_STILL_LOADING = "It is busy loading libraries, and has not got to liveprof's yet."
# Asyncio's own loop would have more frames beneath these.
_LOOP_RUNNERS = (("runners.py", "run"), ("gasgi.py", "run"))


class UnsafePointError(Exception):
    pass


def inject(
    process: ProcessHandle, library: bytes, *, may_load: bool = True, ignore_seccomp: bool = False
) -> float:
    """Waits until the shim listens. Returns how many seconds the borrowed thread was paused.

    If this build is loaded already, it only gets a new thread. Without `may_load`, it must be.
    """
    preflight.check_state(process)
    # The memory is opened before the maps are read, so that any later exec makes reads fail.
    with Memory(process.pid, writable=True) as memory:
        if not process.is_alive():
            raise ProcessLookupError
        injection = _Injection(process, memory, library, ignore_seccomp=ignore_seccomp)
        return injection.run(may_load=may_load)


class _Injection:
    def __init__(
        self, process: ProcessHandle, memory: Memory, library: bytes, *, ignore_seccomp: bool
    ) -> None:
        self._process = process
        self._pid = process.pid
        self._memory = memory
        self._library = library
        self._image = elf.Image.from_file(library)
        self._ignore_seccomp = ignore_seccomp
        self._map = MemoryMap.of(self._pid)
        preflight.check_program(self._pid, self._map)
        preflight.check_room(self._pid)
        self._libc = libc.find(memory, self._map)
        self._stack_limit = proc.soft_limit(self._pid, "Max stack size")
        self._library_file: BinaryIO | None = None

    def run(self, *, may_load: bool) -> float:
        preflight.check_not_exiting(self._pid, self._memory, self._libc.exit)
        shim = resident.find(self._memory, self._map, self._image)
        attempts = shim.status().attempts if shim else 0
        if shim and attempts:
            pause = self._borrow_a_thread(functools.partial(self._resume, shim))
        elif shim or is_being_loaded(self._pid, self._map):
            raise RefusedError(_STILL_LOADING, may_pass=True)
        elif may_load:
            bootstrap = Bootstrap(self._pid, self._library, self._libc)
            pause = self._borrow_a_thread(functools.partial(self._load, bootstrap))
        else:
            raise RefusedError("It has just started another program.", may_pass=True)
        with self._library_file or contextlib.nullcontext():
            self._await_shim(attempts)
        # From now on, the shim's own exit handler runs before those of any engine.
        preflight.check_not_exiting(self._pid, self._memory, self._libc.exit)
        return pause

    def _load(self, bootstrap: Bootstrap, thread: BorrowedThread) -> None:
        self._library_file = bootstrap.run(thread)

    def _resume(self, shim: resident.ResidentShim, thread: BorrowedThread) -> None:
        finished = thread.call(
            shim.resume,
            self._libc.stack_size,
            until=lambda now: (
                (now.syscall_number, now.syscall_arguments[1]) == (Syscall.GETPID, shim.resume)
            ),
        )
        if error_number := finished.syscall_arguments[0]:
            raise call_failure("pthread_create", error_number)

    def _await_shim(self, earlier_attempts: int) -> None:
        deadline = time.monotonic() + LOAD_TIMEOUT
        shim = None
        while time.monotonic() < deadline:
            if self._library_file and (problem := self._library_file.read()):
                reason = problem.rstrip(b"\0").decode(errors="replace")
                raise RefusedError(f"It could not load liveprof's library: {reason}.")
            if not self._process.is_alive() or not self._libc.is_still_loaded(self._memory):
                raise ProcessLookupError
            shim = shim or resident.find(self._memory, MemoryMap.of(self._pid), self._image)
            # The loader maps a library piece by piece.
            with contextlib.suppress(OSError):
                if shim and (status := shim.status()).attempts > earlier_attempts:
                    if status.problem:
                        raise RefusedError(f"liveprof's library could not start: {status.problem}.")
                    return
            time.sleep(0.002)
        raise RefusedError(_STILL_LOADING, may_pass=True)

    def _borrow_a_thread(self, use: Callable[[BorrowedThread], None]) -> float:
        reason = "in a system call that must not be interrupted"
        for tid in self._candidates():
            try:
                preflight.await_running(self._process)
                self._check_filters_of(tid)
                started = time.perf_counter()
                with stopped(tid, self._memory, self._libc, self._retries_itself) as tracee:
                    if hazard := tracee.unusual_state or safe_point.hazard(
                        tracee.registers, self._map, self._libc, self._stack_limit
                    ):
                        raise UnsafePointError(hazard)
                    with BorrowedThread(tracee, self._memory, self._libc) as thread:
                        use(thread)
                return time.perf_counter() - started
            except UnsafePointError as error:
                reason = str(error)
                time.sleep(0.001)
                self._map = MemoryMap.of(self._pid)
            except proc.GONE:
                continue
        raise RefusedError(
            f"No thread of it could be borrowed safely: the last one was {reason}. liveprof "
            "keeps trying.",
            may_pass=True,
        )

    def _candidates(self) -> Iterator[int]:
        picker = safe_point.ThreadPicker(self._pid, self._retries_itself, self._python_threads())
        deadline = time.monotonic() + SEARCH_TIMEOUT
        while time.monotonic() < deadline:
            yield from itertools.takewhile(
                lambda _: time.monotonic() < deadline, picker.candidates()
            )
            time.sleep(0.0005)

    @functools.cached_property
    def _python(self) -> Interpreter | None:
        starts = {path: mapping.start for path, mapping in self._map.libraries().items()}
        try:
            return Interpreter(self._memory.read, starts)
        except UnreadableError:
            return None

    def _python_threads(self) -> Collection[int]:
        with contextlib.suppress(UnreadableError):
            return self._python.thread_ids() if self._python else ()
        return ()

    def _retries_itself(self, tid: int) -> bool:
        """Python's `selectors` and uvloop's libuv wait again for just the time that is left."""
        inner_tid = proc.namespace_ids(proc.status(self._pid, tid))[-1]
        if not (python := self._python):
            return False
        with contextlib.suppress(UnreadableError):
            for thread in (each for each in python.threads() if each.inner_tid == inner_tid):
                for frame in StackReader(python).stack(thread)[:1]:
                    place = (os.path.basename(frame.file), frame.function)
                    has_uvloop = any("/uvloop/loop." in path for path in python.libraries)
                    is_in_uvloop = has_uvloop and place in _LOOP_RUNNERS
                    return is_in_uvloop or place == ("selectors.py", "select")
        return False

    def _check_filters_of(self, tid: int) -> None:
        """Reads the filters in a separate stop, so the thread runs while they are evaluated."""
        status = proc.status(self._pid, tid)
        if not seccomp.is_filtered(status):
            return
        with stopped(tid, self._memory, self._libc, self._retries_itself) as tracee:
            filters = tracee.seccomp_filters()
        if filters is not None:
            seccomp.refuse_fatal_filters(filters)
        elif not self._ignore_seccomp:
            seccomp.refuse_unread_filters(status)


@contextlib.contextmanager
def stopped(
    tid: int, memory: Memory, its_libc: libc.Libc, retries_itself: Callable[[int], bool]
) -> Iterator[Tracee]:
    tracee = _seize(tid)
    try:
        is_running = tracee.stop() and tracee.reveal_restart()
        registers = tracee.registers
        # This comes first, in case we die: a late timer is better than an unexpected EINTR.
        tracee.registers = syscalls.without_spurious_eintr(registers)
        if registers.result == -errno.EINTR and retries_itself(tid):
            tracee.registers = registers
        if its_libc.is_still_loaded(memory) and (rest := transfers.rest_of(tid, registers, memory)):
            transfers.finish(tracee, rest, memory, its_libc)
            raise UnsafePointError("in the middle of moving data")
        if not is_running:
            raise UnsafePointError("stopped by a signal")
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
        # The kernel gives the same error for a thread that is exiting, or newly traced.
        status = proc.status(tid)
        if status["State"][0] in "ZX" or status["TracerPid"] != "0":
            raise ProcessLookupError from None
        raise
