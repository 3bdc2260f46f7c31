"""One run of a command, under a keeper."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from liveprof.tuning.measure.memory_peak import MemoryPeak
from liveprof.tuning.measure.output import Output
from liveprof.tuning.trial import keeper

_CHUNK = 1 << 16

Spawn = Callable[..., "subprocess.Popen[bytes]"]


class Ending(NamedTuple):
    status: int  # Negative for a signal.
    memory: int
    seconds: float


def spawn_unwatched(
    command: Sequence[str], env: dict[str, str], **options: Any
) -> "subprocess.Popen[bytes]":
    # The trial inherits the descriptors that liveprof was given. liveprof's own close on exec.
    return subprocess.Popen(command, env=os.environ | env, close_fds=False, **options)


class TrialProcess:
    """The caller must call `end`. `output` gets stderr, and with `reads_stdout` stdout too."""

    def __init__(
        self,
        spawn: Spawn,
        command: Sequence[str],
        env: dict[str, str],
        stdin_path: str,
        output: Output,
        reads_stdout: bool,
    ) -> None:
        self._output = output
        self._channel, theirs = socket.socketpair()
        self._pipe, writing_end = os.pipe()
        self._awaited = [self._channel.fileno(), self._pipe]
        theirs.set_inheritable(True)
        with theirs, open(writing_end, "wb") as pipe, open(stdin_path, "rb") as stdin:
            self._keeper = spawn(
                [sys.executable, "-I", "-S", keeper.__file__, str(theirs.fileno()), *command],
                env,
                stdin=stdin,
                stdout=pipe if reads_stdout else subprocess.DEVNULL,
                stderr=pipe,
                start_new_session=True,  # A Ctrl-C in the trial would pass for a failure.
            )
        self._memory = MemoryPeak(self._keeper.pid)
        # With no pid the keeper has gone, so `wait` returns at once.
        self.pid = int(self._read_line() or 0)
        self.start_error = os.strerror(-self.pid) if self.pid < 0 else None

    def wait(self, seconds: float) -> bool:
        """Returns whether it has ended."""
        deadline = time.monotonic() + seconds
        self._memory.poll()
        while (left := deadline - time.monotonic()) > 0:
            ready = select.select(self._awaited, [], [], left)[0]
            if self._channel.fileno() in ready:
                return True
            if ready and not self._read_output():
                self._awaited.remove(self._pipe)
        return False

    def end(self) -> Ending | None:
        """Kills what is left of the trial. Returns None if the keeper died without reporting."""
        self._channel.shutdown(socket.SHUT_WR)
        numbers = self._read_line().split()
        self._keeper.wait()
        if not numbers and self.pid > 0:
            with contextlib.suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
        # Read no more than a pipe can hold, in case a process that we may not kill keeps writing.
        for _ in range(16):
            if not (select.select([self._pipe], [], [], 0)[0] and self._read_output()):
                break
        self._output.finish()
        self._channel.close()
        os.close(self._pipe)
        if not numbers:
            return None
        memory = max(int(numbers[1]) * 1024, self._memory.bytes)
        return Ending(int(numbers[0]), memory, float(numbers[2]))

    @property
    def keeper_status(self) -> int:
        """Known after `end`. It is negative for a signal."""
        return self._keeper.returncode

    def _read_line(self) -> bytes:
        line = b""  # Read byte by byte, so that `select` still sees the next line.
        while (byte := self._channel.recv(1)) not in (b"", b"\n"):
            line += byte
        return line

    def _read_output(self) -> bool:
        self._output.feed(data := os.read(self._pipe, _CHUNK))
        return bool(data)
