"""Starts a program and takes its output, in a process that outlives liveprof.

It is run by its path, and imports only the standard library. `kept_program.py` is the other
side. Whatever becomes of liveprof or of the log file, the program can go on writing.

    SOURCE   the program's terminal, or the pipe that is its stdout
    COPY     a pipe to liveprof, which gets the output too
    CONTROL  a socket to liveprof, for the job, and then the program's pid and its exit status
"""

import contextlib
import ctypes
import fcntl
import json
import os
import select
import signal
import socket
import subprocess
import sys
import termios
from typing import Any

KEPT_BYTES = 16 << 20  # This much of the latest output is kept. The log holds up to twice that.
_BLOCK = 1 << 16
_END_OF_INPUT = b"\x04"
_END_OF_INPUT_SECONDS = 1.0
_SET_PTRACER = 0x59616D61


class _Log:
    """Drops its older half whenever the file is full or cannot grow. It never raises."""

    def __init__(self, path: str | None) -> None:
        self._file = -1
        self._latest = bytearray()
        self._size = 0
        with contextlib.suppress(OSError):
            self._file = os.open(path or os.devnull, os.O_WRONLY | os.O_APPEND)

    def write(self, block: bytes) -> None:
        self._latest += block
        del self._latest[:-KEPT_BYTES]
        if self._size + len(block) > 2 * KEPT_BYTES or not self._append(block):
            kept = self._latest[-(self._size // 2 + len(block)) :]
            with contextlib.suppress(OSError):
                os.ftruncate(self._file, 0)
            self._size = 0
            self._append(b"[liveprof has dropped earlier output]\n" + kept)

    def _append(self, block: bytes) -> bool:
        try:
            written = os.write(self._file, block)
        except OSError:
            return False
        self._size += written
        return written == len(block)


class _Keeper:
    def __init__(self, source: int, copy: int, control: socket.socket, job: dict[str, Any]) -> None:
        self._source, self._copy, self._control = source, copy, control
        self._is_terminal = os.isatty(source)
        self._log = _Log(job["log"])
        self._unsent = bytearray()
        self._has_viewer = self._has_output = self._is_running = True
        self._wakeup, wakeup_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGCHLD})
        self._program = self._start(job)
        self._send_number(self._program.pid)
        # Signals to the process group are meant for the program, so the keeper ignores them.
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}:
            signal.signal(number, signal.SIG_IGN)
        os.set_blocking(source, False)
        os.set_blocking(copy, False)

    def _start(self, job: dict[str, Any]) -> subprocess.Popen[bytes]:
        viewer = os.getppid()

        def prepare() -> None:
            # As in `linux/yama.py`. The injector will be no ancestor of the program.
            ctypes.CDLL(None).prctl(_SET_PTRACER, ctypes.c_long(viewer), 0, 0, 0)
            if self._is_terminal:  # Make it the foreground job, as a shell would.
                signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTOU})
                os.setpgid(0, 0)
                os.tcsetpgrp(job["end"], os.getpid())
            signal.pthread_sigmask(signal.SIG_SETMASK, job["blocked"])

        if self._is_terminal:
            os.setsid()
            fcntl.ioctl(job["end"], termios.TIOCSCTTY, 0)
        os.set_inheritable(job["end"], False)
        streams: dict[str, Any] = dict.fromkeys(job["streams"], job["end"])
        program = subprocess.Popen(
            job["command"], env=job["env"], close_fds=False, preexec_fn=prepare, **streams
        )
        # Close the program's other files here, so that their readers do not wait for the keeper.
        kept = {
            self._source,
            self._copy,
            self._control.fileno(),
            *([] if self._is_terminal else [1]),
        }
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError):
                if descriptor not in kept and (
                    os.get_inheritable(descriptor) or descriptor == job["end"]
                ):
                    os.close(descriptor)
        return program

    def _send_number(self, number: int) -> None:
        with contextlib.suppress(OSError):
            self._control.send(b"%d" % number)

    def run(self) -> None:
        while self._is_running or self._has_output or self._has_viewer:
            watched = [self._wakeup, *[self._source] * self._has_output]
            watched += [self._control.fileno()] * self._has_viewer
            unsent = [self._copy] * (self._has_viewer and bool(self._unsent))
            ready = select.select(watched, unsent, [], _END_OF_INPUT_SECONDS)[0]
            if self._source in ready:
                self._take_output()
            if self._wakeup in ready:
                os.read(self._wakeup, _BLOCK)
                self._notice_exit()
            self._has_viewer &= self._control.fileno() not in ready
            if self._has_viewer:
                self._forward_output()
            elif self._is_terminal and not ready:
                with contextlib.suppress(OSError):  # Nobody is left to answer a prompt.
                    os.write(self._source, _END_OF_INPUT)
            if not (self._has_viewer or self._is_running):
                self._program.poll()

    def _take_output(self) -> int:
        try:
            block = os.read(self._source, _BLOCK)
        except BlockingIOError:
            return 0
        except OSError:  # A terminal raises this when no process has it open.
            block = b""
        self._has_output = bool(block)
        self._unsent += block * self._has_viewer
        del self._unsent[:-KEPT_BYTES]
        if self._is_terminal:
            self._log.write(block)
        else:
            self._echo(block)
        return len(block)

    def _echo(self, block: bytes) -> None:
        """As in a plain pipe, a slow reader blocks the program, and a closed one breaks it."""
        try:
            while block:
                select.select([], [1], [])
                with contextlib.suppress(BlockingIOError):
                    block = block[os.write(1, block) :]
        except OSError:
            self._has_output = False
            os.close(self._source)

    def _forward_output(self) -> None:
        with contextlib.suppress(OSError):
            while self._unsent:
                del self._unsent[: os.write(self._copy, self._unsent[:_BLOCK])]

    def _notice_exit(self) -> None:
        """The program is not reaped while liveprof runs, since that may still signal its pid."""
        options = os.WEXITED | os.WNOHANG | os.WNOWAIT
        if not (self._is_running and (end := os.waitid(os.P_PID, self._program.pid, options))):
            return
        self._is_running = False
        with contextlib.suppress(OSError):  # Its remaining children must not get SIGHUP.
            os.tcsetpgrp(self._source, os.getpid())
        drained = 0
        while self._has_output and drained < KEPT_BYTES and (size := self._take_output()):
            drained += size
        os.set_blocking(self._copy, True)
        self._forward_output()
        os.set_blocking(self._copy, False)
        self._send_number(end.si_status if end.si_code == os.CLD_EXITED else -end.si_status)


def main() -> None:
    source, copy, control_descriptor = map(int, sys.argv[1:])
    for descriptor in (source, copy, control_descriptor):
        os.set_inheritable(descriptor, False)
    control = socket.socket(fileno=control_descriptor)
    with open(socket.recv_fds(control, 1, 1)[1][0], "rb") as file:
        job = json.load(file)
    try:
        keeper = _Keeper(source, copy, control, job)
    except OSError as error:
        control.send(b"%d" % -(error.errno or 1))
    else:
        keeper.run()


if __name__ == "__main__":
    main()
