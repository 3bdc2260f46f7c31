"""Stops and steers one thread of another process."""

import ctypes
import os
import signal
import time

from liveprof.attach import arch
from liveprof.attach.arch import Registers, Syscall

_CONT, _DETACH, _SYSCALL, _SEIZE, _INTERRUPT = 7, 17, 24, 0x4206, 0x4207
_GETSIGMASK, _SETSIGMASK, _SECCOMP_GET_FILTER = 0x420A, 0x420B, 0x420C

# Marks system-call stops. If we die during one, the kernel then has no real SIGTRAP to deliver.
_OPTION_TRACESYSGOOD = 1
_SYSCALL_STOP = signal.SIGTRAP | 0x80
_EVENT_STOP = 128
_WAIT_ALL = 0x40000000
_FILTER_INSTRUCTION_SIZE = 8
SETXID_SIGNAL = 33  # glibc sends it to every thread for setgid() and the like.
_STOP_TIMEOUT = 2.0

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_libc.ptrace.restype = ctypes.c_long


class FaultError(Exception):
    """The thread got a fatal signal in code that we made it run."""


class Tracee:
    def __init__(self, tid: int) -> None:
        self.tid = tid
        self._request(_SEIZE, data=_OPTION_TRACESYSGOOD)
        self.is_stopped = False
        # The call that it was in, if `reveal_restart` has turned that into `restart_syscall`.
        self.before_restart: Registers | None = None
        self._seen: object = None

    def _request(self, request: int, address: int = 0, data: object = 0) -> int:
        result: int = _libc.ptrace(request, self.tid, address, data)
        if result < 0:
            number = ctypes.get_errno()
            raise OSError(number, os.strerror(number))
        return result

    def _resume(self, request: int, signal_number: int = 0) -> None:
        self._request(request, data=signal_number)
        self.is_stopped = False

    def _wait(self) -> tuple[int, int]:
        """The signal and the ptrace event of the next stop."""
        deadline = time.monotonic() + _STOP_TIMEOUT
        while not (waited := os.waitpid(self.tid, _WAIT_ALL | os.WNOHANG))[0]:
            if time.monotonic() > deadline:
                raise TimeoutError
            # Even the shortest sleep would multiply the target's pause.
            os.sched_yield()
        if not os.WIFSTOPPED(waited[1]):
            raise ProcessLookupError
        self.is_stopped = True
        return os.WSTOPSIG(waited[1]), waited[1] >> 16

    def stop(self, due_signal: int = 0) -> bool:
        """Stops the thread where signals are delivered, so that the kernel can restart its call.

        Returns False if job control has stopped the whole process.
        """
        if not self.is_stopped:
            self._seen = arch.sight(self.tid)
        self._request(_INTERRUPT)
        if self.is_stopped:
            self._resume(_CONT, due_signal)
        while True:
            signal_number, event = self._wait()
            if event == _EVENT_STOP:
                return signal_number == signal.SIGTRAP
            # One of the target's own signals came first, so it is delivered.
            self._request(_INTERRUPT)
            self._resume(_CONT, 0 if signal_number == _SYSCALL_STOP else signal_number)

    def reveal_restart(self) -> bool:
        """Has the kernel put into the registers how it will go on with an interrupted wait.

        Some ports only do that as the thread resumes. Repeating the wait itself would start its
        timeout again. The result is as that of `stop`.
        """
        first = now = self.registers
        for _ in range(2):  # The first time, the thread may only have been about to wait.
            if not now.may_hide_restart:
                break
            self._resume(_SYSCALL)
            signal_number, event = self._wait()
            if not self.stop(0 if event or signal_number == _SYSCALL_STOP else signal_number):
                return False
            now = self.registers
        if now.syscall_number == Syscall.RESTART_SYSCALL:
            self.before_restart = first
        return True

    def finish_syscall(self) -> Registers:
        """Runs the thread to the end of its next system call."""
        self.run_to_syscall_stop()
        self.run_to_syscall_stop()
        return self.registers

    def run_to_syscall_stop(self) -> None:
        self._resume(_SYSCALL)
        while (stop := self._wait())[0] != _SYSCALL_STOP:
            signal_number, event = stop
            if event != _EVENT_STOP and signal_number not in (signal.SIGSTOP, SETXID_SIGNAL):
                raise FaultError(signal.strsignal(signal_number))
            # SIGSTOP cannot be blocked. It stops the others now, and this thread when we let go.
            self._resume(_SYSCALL, 0 if event else signal_number)

    def detach(self) -> None:
        if not self.is_stopped:
            self.stop()
        self._resume(_DETACH)

    @property
    def registers(self) -> Registers:
        return Registers.read(self._request, self.tid, self._seen)

    @registers.setter
    def registers(self, registers: Registers) -> None:
        registers.write(self._request)

    @property
    def vector_state(self) -> bytes:
        """All registers but the general ones, in the port's own format."""
        return arch.read_vector_state(self._request)

    @vector_state.setter
    def vector_state(self, state: bytes) -> None:
        arch.write_vector_state(self._request, state)

    @property
    def unusual_state(self) -> str | None:
        return arch.unusual_state(self._request)

    @property
    def signal_mask(self) -> int:
        mask = ctypes.c_uint64()
        self._request(_GETSIGMASK, ctypes.sizeof(mask), ctypes.byref(mask))
        return mask.value

    @signal_mask.setter
    def signal_mask(self, value: int) -> None:
        mask = ctypes.c_uint64(value)
        self._request(_SETSIGMASK, ctypes.sizeof(mask), ctypes.byref(mask))

    def seccomp_filters(self) -> list[bytes] | None:
        """Returns None unless we have CAP_SYS_ADMIN and are under no filter ourselves."""
        filters: list[bytes] = []
        while True:
            try:
                length = self._request(_SECCOMP_GET_FILTER, len(filters))
            except FileNotFoundError:
                return filters
            except OSError:
                return None
            program = ctypes.create_string_buffer(length * _FILTER_INSTRUCTION_SIZE)
            self._request(_SECCOMP_GET_FILTER, len(filters), program)
            filters.append(program.raw)
