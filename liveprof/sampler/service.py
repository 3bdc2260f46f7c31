"""The sampler's own process. It serves one viewer, over the socket that is its standard input.

It samples stacks, and on a second thread accounts for memory.

In the viewer, each read would have to win the GIL back from the screen, and a stack would change
meanwhile. Under the Python API, that GIL is even the target's.
"""

import contextlib
import errno
import os
import random
import resource
import select
import signal
import socket
import time
from collections import deque
from pathlib import Path
from typing import Any

from liveprof import faults
from liveprof.attach.connect.counter_file import CounterFile
from liveprof.cpython.heap import UnreadableError
from liveprof.cpython.interpreter import Interpreter
from liveprof.linux.memory import Memory
from liveprof.linux.process import ProcessHandle
from liveprof.pollers.neighbors import SAMPLER_NAME
from liveprof.protocol import codec
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.memory import GgmlBuffer
from liveprof.sampler.memory.accountant import Accountant
from liveprof.sampler.pace import USUAL_RATE, Pace
from liveprof.sampler.process_sampler import ProcessSampler
from liveprof.walker.walk import HeapWalker

TICK_INTERVAL = SECOND
MAX_UNSENT = 4 << 20  # Past this, sampling waits for the viewer.
_MILLISECOND = 1_000_000


def _now() -> int:
    """Whole milliseconds take far less room in a recording."""
    return time.monotonic_ns() // _MILLISECOND * _MILLISECOND


class Service:
    def __init__(
        self, channel: socket.socket, viewer: ProcessHandle, rate: float, heap_budget: float
    ) -> None:
        """Either of its two jobs is left out if its number is 0."""
        self._channel, self._viewer = channel, viewer
        self._takes_stacks, self._pace = rate > 0, Pace(rate or USUAL_RATE)
        self._accountant = Accountant(heap_budget) if heap_budget else None
        self._frames = codec.FrameReader()
        self._descriptors: deque[int] = deque()
        self._unsent = bytearray()
        self._samplers: dict[int, ProcessSampler] = {}  # By source.
        self._active: dict[int, ProcessSampler] = {}  # Those that are neither paused nor gone.
        self._walked: dict[int, Interpreter] = {}
        self._next_round = self._next_tick = 0

    def serve(self) -> None:
        while self._wait_and_receive():
            now = _now()
            if now >= self._next_round:
                self._take_round()
                # Uneven intervals keep the samples from falling in step with the program's loop.
                self._next_round = now + int(self._pace.interval * (0.5 + random.random()))
            else:
                self._poll_collections(now)
            self._send_accounts()
            if now >= self._next_tick:
                # A forked child of the viewer may keep the socket open after the viewer's death.
                if not self._viewer.is_alive():
                    return
                cost = self._pace.adjust(len(self._active))
                self._send_ticks(list(self._samplers), cost // max(len(self._active), 1))
                self._next_tick = now + TICK_INTERVAL

    def _wait_and_receive(self) -> bool:
        """Returns false once the viewer has hung up."""
        due = min(self._next_tick, self._next_round) if self._active else self._next_tick
        for sampler in self._active.values():
            due = min(due, sampler.next_gc_poll or due)
        channels = [self._channel.fileno()]
        readable, writable, _ = select.select(
            channels, channels if self._unsent else [], [], max(due - _now(), 0) / SECOND
        )
        try:
            if writable:
                del self._unsent[: self._channel.send(self._unsent)]
            if not readable:
                return True
            data, descriptors, _, _ = socket.recv_fds(self._channel, 1 << 16, 1)
        except OSError:
            return False
        self._descriptors += descriptors
        for message in self._frames.feed(data):
            self._handle(message)
            if self._accountant:
                _tell(self._accountant, message)
        return bool(data)

    def _handle(self, message: dict[str, Any]) -> None:
        match message:
            case {"watch": source, "pid": pid, "libraries": libraries, "first_id": first_id}:
                self._watch(source, pid, libraries, first_id)
            case {"counters": source, "clock_offset": clock_offset}:
                file = CounterFile(self._descriptors.popleft())
                if sampler := self._samplers.get(source):
                    sampler.use_counter_file(file, clock_offset)
                else:
                    file.close()
            case {"loaded": source, "libraries": libraries}:
                self._set_libraries(source, libraries)
            case {"resume": source} if sampler := self._samplers.get(source):
                sampler.skip_to(_now())
                self._active[source] = sampler
            case {"pause": source}:
                self._active.pop(source, None)
            case {"forget": source}:
                self._forget(source)
            case {"flush": source}:
                self._send_accounts()
                self._send_ticks([source] if source in self._samplers else [])
                self._unsent += codec.frame({"flushed": source})

    def _watch(
        self, source: int, pid: int, libraries: dict[str, int] | None, first_id: int
    ) -> None:
        """With its libraries comes a descriptor of its memory. A native program has neither."""
        memory = Memory(pid, descriptor=self._descriptors.popleft()) if libraries else None
        try:
            if self._takes_stacks:
                python = Interpreter(memory.read, libraries) if memory and libraries else None
                self._samplers[source] = ProcessSampler(pid, python, first_id, _now())
            if self._accountant and memory and libraries:
                # The accountant's thread has an interpreter of its own, since that caches.
                python = self._walked[source] = Interpreter(memory.read, libraries)
                self._accountant.use_walker(source, HeapWalker(pid, memory, python))
        except (OSError, UnreadableError):  # Its Python is still starting, or has ended.
            self._unsent += codec.frame({"unready": source})

    def _set_libraries(self, source: int, libraries: dict[str, int]) -> None:
        if sampler := self._samplers.get(source):
            sampler.set_libraries(libraries)
        if python := self._walked.get(source):
            python.libraries = libraries

    def _forget(self, source: int) -> None:
        self._walked.pop(source, None)
        if source in self._samplers:
            self._send_ticks([source])
            self._active.pop(source, None)
            self._samplers.pop(source).close()

    def _send_accounts(self) -> None:
        if not (accountant := self._accountant):
            return
        while accountant.results:
            source, events = accountant.results.popleft()
            if len(self._unsent) <= MAX_UNSENT:
                self._unsent += codec.frame(codec.as_message(Batch.of(source, _now(), events)))
        if accountant.fault:
            self._unsent += codec.frame({"fault": accountant.fault})
            self._accountant = None

    def _take_round(self) -> None:
        self._pace.count_round()
        for source, sampler in list(self._active.items()):
            try:
                if len(self._unsent) > MAX_UNSENT:
                    sampler.skip_to(_now())
                else:
                    sampler.take_round(_now())
            except OSError as error:
                del self._active[source]
                if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                    self._unsent += codec.frame({"problem": f"the sampler met: {error.strerror}"})

    def _poll_collections(self, now: int) -> None:
        for source, sampler in list(self._active.items()):
            try:
                if sampler.next_gc_poll:
                    sampler.poll_gc(now)
            except OSError:
                del self._active[source]

    def _send_ticks(self, sources: list[int], cost_of_each: int = 0) -> None:
        for source in sources:
            if events := self._samplers[source].take_events(cost_of_each):
                self._unsent += codec.frame(codec.as_message(Batch.of(source, _now(), events)))
            compiles = self._samplers[source].jax_compiles
            if compiles and (news := compiles.take_news()):
                self._unsent += codec.frame({"compiled": source, "functions": news})


def _tell(accountant: Accountant, message: dict[str, Any]) -> None:
    match message:
        case {"account": source, "pid": pid}:
            accountant.watch(source, pid)
        case {"pause": source} | {"resume": source}:
            accountant.set_paused(source, "pause" in message)
        case {"forget": source}:
            accountant.forget(source)
        case {"holds": source, "buffers": buffers}:
            accountant.set_buffers(source, list(map(GgmlBuffer._make, buffers)))
        case {"measure": _}:
            accountant.measure_all_now()


def _leave_the_programs_surroundings() -> None:
    """Under the Python API, we have inherited its descriptors, its folder and a signal mask."""
    for number in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if number > 2:
                os.close(number)
    os.chdir("/")
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # Each thread takes up to 4.


def main(viewer_pid: str, viewer_start: str, rate: str, heap_budget: str) -> None:
    _leave_the_programs_surroundings()
    with contextlib.suppress(OSError):
        Path("/proc/self/comm").write_text(SAMPLER_NAME)
    channel = socket.socket(fileno=0)
    channel.setblocking(False)
    try:
        viewer = ProcessHandle(int(viewer_pid), int(viewer_start))
        Service(channel, viewer, float(rate), float(heap_budget)).serve()
    except Exception as error:
        channel.settimeout(1.0)
        channel.sendall(codec.frame({"fault": faults.describe(error)}))
