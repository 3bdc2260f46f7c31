"""The viewer's end of the connection to its sampler. One serves all the processes of a host."""

import array
import contextlib
import os
import socket
import struct
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from liveprof import faults
from liveprof.attach.connect.counter_file import CounterFile
from liveprof.linux.memory import Memory
from liveprof.log import LOG
from liveprof.protocol import clock, codec
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.compiles import Compiles
from liveprof.protocol.events.memory import GgmlBuffer
from liveprof.sampler import launch

FLUSH_TIMEOUT_SECONDS = 2.0
SEND_TIMEOUT_SECONDS = 10


class SamplerClient:
    """Any thread may call its methods, and none raises. `problem` says why it does not sample."""

    def __init__(
        self, publish: Callable[[Batch], None], settings: launch.Settings, *, is_in_target: bool
    ) -> None:
        self._publish = publish
        self._sending = threading.Lock()
        self._flushes: dict[int, threading.Event] = {}
        self._child: subprocess.Popen[bytes] | None = None
        self._is_closed = False
        self.watched: set[int] = set()
        self._accounted: set[int] = set()
        self.compiles: dict[int, list[Compiles]] = {}  # JAX's, by source.
        self.problem: str | None = None
        self._channel, other_end = socket.socketpair()
        self._channel.settimeout(None)  # The program may have set a default.
        timeout = struct.pack("qq", SEND_TIMEOUT_SECONDS, 0)
        self._channel.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, timeout)
        with other_end:
            try:
                if is_in_target:
                    launch.start_as_orphan(other_end, settings)
                else:
                    self._child = launch.start_as_child(other_end, settings)
            except OSError as error:
                self.problem = f"the sampler cannot be started, as {error.strerror}"
        self._reader = faults.start_thread("stacks", self._read)

    def watch(
        self, source: int, pid: int, python: tuple[Memory, Mapping[str, int]] | None, first_id: int
    ) -> None:
        """`python` is its memory and its libraries. If that fails, it leaves `watched` again."""
        self.watched.add(source)
        libraries = python and dict(python[1])
        message = {"watch": source, "pid": pid, "libraries": libraries, "first_id": first_id}
        self._send(message, python and python[0])

    def account_for(self, source: int, pid: int) -> None:
        """Without `watch`, its memory is only divided as far as the kernel does."""
        if source not in self._accounted:
            self._accounted.add(source)
            self._send({"account": source, "pid": pid})

    def measure_memory(self) -> None:
        """Makes a full walk of every process, whatever that costs."""
        self._send({"measure": True})

    def use_counter_file(self, source: int, file: CounterFile, clock_offset: int) -> None:
        """`clock_offset` turns the target's times into those of batches."""
        self._send(
            {"counters": source, "clock_offset": clock_offset - clock.MONOTONIC_ORIGIN}, file
        )

    def set_libraries(self, source: int, libraries: Mapping[str, int]) -> None:
        self._send({"loaded": source, "libraries": dict(libraries)})

    def set_buffers(self, source: int, buffers: Sequence[GgmlBuffer]) -> None:
        self._send({"holds": source, "buffers": list(buffers)})

    def set_sampling(self, source: int, is_on: bool) -> None:
        self._send({"resume" if is_on else "pause": source})

    def flush(self, source: int) -> None:
        """Returns once its samples so far are published."""
        done = self._flushes.setdefault(source, threading.Event())
        self._send({"flush": source})
        if not self.problem and self._reader.is_alive():
            done.wait(FLUSH_TIMEOUT_SECONDS)

    def forget(self, source: int) -> None:
        """Returns once its last samples are published."""
        self._send({"forget": source})
        if source in self.watched:
            self.flush(source)
        self.watched.discard(source)
        self._accounted.discard(source)
        self.compiles.pop(source, None)

    def close(self) -> None:
        self._is_closed = True
        with contextlib.suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)
        self._reader.join()
        self._channel.close()
        if self._child:
            self._child.kill()
            self._child.wait()

    def _send(self, message: dict[str, Any], passed: Memory | CounterFile | None = None) -> None:
        frame = codec.frame(message)
        try:
            descriptors = [passed.duplicate()] if passed else []
        except OSError:  # It has just been closed.
            return
        try:
            with self._sending:
                rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))
                if self._channel.sendmsg([frame], [rights], socket.MSG_NOSIGNAL) < len(frame):
                    self._fail()
        except OSError:
            self._fail()
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

    def _fail(self) -> None:
        if not (self._is_closed or self.problem):
            LOG.warning("the sampler has gone")
            self.problem = "the sampler's process has ended, or does not answer"
        with contextlib.suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)

    def _read(self) -> None:
        frames = codec.FrameReader()
        try:
            with contextlib.suppress(OSError):
                while data := self._channel.recv(1 << 18):
                    for message in frames.feed(data):
                        self._handle(message)
        finally:
            self._fail()
            for done in list(self._flushes.values()):
                done.set()

    def _handle(self, message: dict[str, Any]) -> None:
        match message:
            case {"columns": _, "source": source} if source in self._accounted:
                batch = codec.decode_batch(message)
                self._publish(replace(batch, time=batch.time + clock.MONOTONIC_ORIGIN))
            case {"compiled": source, "functions": functions} if source in self._accounted:
                self.compiles[source] = [_since_1970(Compiles(*each)) for each in functions]
            case {"flushed": source} if done := self._flushes.pop(source, None):
                done.set()
            case {"unready": source}:
                self.watched.discard(source)
            case {"problem": str(text)}:
                self.problem = text
            case {"fault": str(detail)}:
                faults.report(f"{detail}, in the sampler")


def _since_1970(compiles: Compiles) -> Compiles:
    origin = clock.MONOTONIC_ORIGIN
    return compiles._replace(
        latest=compiles.latest + origin, earliest=(compiles.earliest or 0) + origin
    )
