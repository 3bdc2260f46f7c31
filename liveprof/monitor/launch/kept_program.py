"""A program whose output goes through `output_keeper.py`, with or without a terminal of its own."""

import contextlib
import json
import os
import queue
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Collection, Sequence

from liveprof import faults
from liveprof.linux import syscalls
from liveprof.monitor.launch import output_keeper

_BLOCK = 1 << 16


class KeptProgram:
    """It has the few methods of `subprocess.Popen` that liveprof calls.

    `end` and `source` are the 2 sides of a pipe or terminal. The program gets `end` as each of
    `streams`, and our copy is closed. `on_output` is called from a thread of its own.
    """

    def __init__(
        self,
        command: Sequence[str],
        *,
        env: dict[str, str],
        source: int,
        end: int,
        streams: Sequence[str],
        on_output: Callable[[bytes], None],
        blocked: Collection[int] = (),
        log: str | None = None,
    ) -> None:
        self.returncode: int | None = None
        self._control, keepers_control = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._copy, keepers_copy = os.pipe()
        given = (source, keepers_copy, keepers_control.detach())
        for descriptor in (*given, end):
            os.set_inheritable(descriptor, True)
        # The keeper inherits the descriptors that liveprof was given, to hand on to the program.
        self._keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", output_keeper.__file__, *map(str, given)], close_fds=False
        )
        os.set_inheritable(source, False)
        for descriptor in (*given[1:], end):
            os.close(descriptor)
        job = {"command": command, "env": env, "end": end, "streams": streams, "log": log}
        self._send_job(json.dumps(job | {"blocked": list(blocked)}))
        self.pid = int(self._control.recv(32) or -1)
        if self.pid < 0:
            raise OSError(-self.pid, os.strerror(-self.pid))
        self._pump = faults.start_thread("output", self._forward_output, on_output)

    def _send_job(self, job: str) -> None:
        """The job goes in a file, since an environment can be larger than a packet."""
        with open(syscalls.memfd_create("job"), "w+") as file:
            file.write(job)
            file.seek(0)
            socket.send_fds(self._control, [b"!"], [file.fileno()])

    def _forward_output(self, on_output: Callable[[bytes], None]) -> None:
        """The exit status arrives after all of the program's output."""
        watched = [self._copy, self._control.fileno()]
        while self._copy in select.select(watched, [], [])[0] and (
            block := os.read(self._copy, _BLOCK)
        ):
            with faults.reported():  # Reading must go on, or the program would block.
                on_output(block)
        # If the keeper has died, the program's status is lost, so it counts as killed.
        self.returncode = int(self._control.recv(32) or -signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGCHLD)  # Wake whoever waits, as a direct child would.

    def poll(self) -> int | None:
        return self.returncode

    def send_signal(self, number: int) -> None:
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)


class OutputQueue:
    """Hands a program's output to one reader that may fall behind, or stop reading for good."""

    MAX_BLOCKS = 256

    def __init__(self) -> None:
        self._blocks: queue.Queue[bytes] = queue.Queue(self.MAX_BLOCKS)
        self._is_read = True

    def add(self, block: bytes) -> None:
        while self._is_read:
            with contextlib.suppress(queue.Full):
                self._blocks.put(block, timeout=0.1)
                return

    def read(self, _: int) -> bytes:
        try:
            return self._blocks.get_nowait()
        except queue.Empty:
            return b""

    def close(self) -> None:
        self._is_read = False
