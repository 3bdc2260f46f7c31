"""A connection to a shim: requests go in, and replies and batches of events come out."""

import contextlib
import itertools
import logging
import os
import select
import socket
import threading
import time
from collections.abc import Callable
from concurrent import futures
from dataclasses import replace
from typing import Any

from liveprof import faults
from liveprof.attach.connect.counter_file import CounterFile
from liveprof.errors import LiveprofError
from liveprof.linux.memory import Memory
from liveprof.log import LOG
from liveprof.protocol import clock, codec
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import ThreadCalls, Tick
from liveprof.protocol.events.simulation import Simulation
from liveprof.protocol.plan import HookPlan
from liveprof.protocol.schema import SCHEMAS
from liveprof.protocol.validation import checker

LEASE_SECONDS = 30.0
HELLO_TIMEOUT = 3.0
REPLY_TIMEOUT = 20.0  # The shim may have to wait for the loader, but a stopped one never answers.
_SLICE_SECONDS = 0.1
_MALFORMED = "the shim's reply is malformed"


class ClosedError(LiveprofError):
    """The shim has gone, or has let the lease lapse."""


class RequestError(LiveprofError):
    """The shim has refused a request. The text is for people only."""


class Subscription:
    """`on_batch` is called from a thread of the subscription's own."""

    def __init__(
        self,
        connection: socket.socket,
        source: int,
        on_batch: Callable[[Batch], None],
    ) -> None:
        self._connection = connection
        self._source = source
        self._on_batch = on_batch
        self._request_ids = itertools.count(1)
        self._awaited: dict[int, futures.Future[Any]] = {}
        self._sending = threading.Lock()
        self._messages_read = 0
        self._hello_sent = 0
        self._clock_offset: int | None = None
        self._passed_descriptors: list[int] = []
        self.closed = threading.Event()
        self.protocol_error: codec.ProtocolError | None = None
        self._reader: threading.Thread | None = None
        self._is_hanging_up = self._has_said_goodbye = False
        self.exit_status: int | None = None  # As the goodbye tells it.
        self._last_tick: Batch | None = None  # With the shim's own time.
        self.counter_file: CounterFile | None = None
        self.has_lost_last_counts = False  # The shim has gone, and some of them with it.

    @property
    def clock_offset(self) -> int:
        """What turns the shim's times into ours."""
        return self._clock_offset or 0

    def open(self, timeout: float = HELLO_TIMEOUT) -> None:
        """Says hello. A keyframe follows, then ticks."""
        self._reader = faults.start_thread("subscription", self._read)
        self._hello_sent = clock.now()
        lease = int(LEASE_SECONDS * clock.SECOND)
        wants_log = LOG.isEnabledFor(logging.INFO)
        self.request("hello", timeout, lease=lease, log=wants_log)

    def open_inherited(self, clock_offset: int, counter_file: CounterFile | None) -> None:
        """For the connection of a forked child, which has said hello for us and taken our lease."""
        self._clock_offset, self.counter_file = clock_offset, counter_file
        self._reader = faults.start_thread("subscription", self._read)

    def open_counter_file(self) -> None:
        """From now on, the last counts are delivered even if the process ends without a word."""
        with contextlib.suppress(RequestError, OSError):
            self.request("counters")
            self.counter_file = CounterFile(self._take_descriptor())

    def open_fork_channel(self) -> tuple[socket.socket, int]:
        """Has children inherit our lease. Returns our end of a channel, and the other's inode."""
        inode = self.request("forks")
        if type(inode) is not int:
            raise RequestError(_MALFORMED)
        return socket.socket(fileno=self._take_descriptor()), inode

    def _take_descriptor(self) -> int:
        if not self._passed_descriptors:
            raise RequestError(_MALFORMED)
        return self._passed_descriptors.pop()

    def lease(self, plan: HookPlan) -> dict[str, str]:
        """Leases the hooks of a new plan. Returns the problem with each part that stays off."""
        problems = self.request("lease", REPLY_TIMEOUT, plan=plan.as_message())
        if not isinstance(problems, dict):
            raise RequestError(_MALFORMED)
        return {str(part): problem for part, problem in problems.items() if type(problem) is str}

    def read(self, library: int, address: int, size: int) -> bytes:
        """Reads from the library that starts at `library`. What lies outside it reads as zeros."""
        try:
            content = self.request("read", library=library, address=address % 2**63, size=size)
        except RequestError as error:
            raise OSError(str(error)) from None
        if type(content) is not bytes or len(content) != size:
            raise RequestError(_MALFORMED)
        return content

    def open_memory(self) -> Memory:
        """The process's own view of its memory, for when the kernel denies us ours."""
        self.request("memory")
        return Memory(0, descriptor=self._take_descriptor())

    def called_models(self) -> tuple[int, ...]:
        """The addresses of models that the hooks have seen being called, and have no name for."""
        addresses: tuple[int, ...] = self.request("models")
        if not checker(tuple[int, ...])(addresses):
            raise RequestError(_MALFORMED)
        return addresses

    def flush(self, timeout: float) -> None:
        """Returns once all that has been counted so far is delivered, or cannot be."""
        with contextlib.suppress(ClosedError, RequestError, futures.TimeoutError):
            self.request("flush", timeout=timeout)

    def request(self, name: str, timeout: float | None = REPLY_TIMEOUT, **fields: object) -> Any:
        """Raises `futures.TimeoutError`. Only a wait for the GIL should have no timeout."""
        request_id = next(self._request_ids)
        reply = self._awaited[request_id] = futures.Future()
        try:
            if self.closed.is_set():
                raise ClosedError
            self._send({"request": name, "id": request_id, **fields}, timeout or REPLY_TIMEOUT)
            return reply.result() if timeout is None else self._await(reply, timeout)
        finally:
            self._awaited.pop(request_id, None)

    def close(self) -> None:
        """From any thread. The shim then takes this subscriber's hooks off."""
        with contextlib.suppress(OSError, ValueError):
            (hangups := select.poll()).register(self._connection, select.POLLRDHUP)
            self._is_hanging_up |= not hangups.poll(0)
            self._connection.shutdown(socket.SHUT_RDWR)
        if self._reader:
            self._reader.join()
        self._connection.close()
        while self._passed_descriptors:
            os.close(self._passed_descriptors.pop())

    def _await(self, reply: futures.Future[Any], timeout: float) -> Any:
        """Gives up after `timeout` seconds of silence, since a reply can follow a long backlog.

        Time is counted in slices, so any time that we spend stopped by Ctrl-Z counts as only one.
        """
        silent_slices = 0
        for _ in range(round(max(timeout, REPLY_TIMEOUT) / _SLICE_SECONDS)):
            messages_read = self._messages_read
            if futures.wait([reply], _SLICE_SECONDS).done:
                return reply.result()
            silent_slices = silent_slices + 1 if messages_read == self._messages_read else 0
            if silent_slices * _SLICE_SECONDS >= timeout:
                break
        raise futures.TimeoutError

    def _send(self, message: dict[str, Any], timeout: float) -> None:
        deadline = time.monotonic() + timeout
        # Another thread can be stuck sending a large plan to a stopped target.
        if not self._sending.acquire(timeout=timeout):
            raise futures.TimeoutError
        try:
            unsent = memoryview(frame := codec.frame(message))
            (room := select.poll()).register(self._connection, select.POLLOUT)
            while unsent and room.poll(max(deadline - time.monotonic(), 0) * 1000):
                with contextlib.suppress(BlockingIOError):
                    flags = socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT
                    unsent = unsent[self._connection.send(unsent, flags) :]
            if 0 < len(unsent) < len(frame):  # Nothing can follow half a frame.
                self._connection.shutdown(socket.SHUT_RDWR)
        except (OSError, ValueError):
            raise ClosedError from None
        finally:
            self._sending.release()
        if unsent:
            raise futures.TimeoutError

    def _read(self) -> None:
        frames = codec.FrameReader()
        renewed = time.monotonic()
        try:
            while data := self._receive():
                for message in frames.feed(data):
                    self._deliver(message)
                    self._messages_read += 1
                # Only reading renews the lease, so the hooks come off for a viewer that is stuck.
                if time.monotonic() - renewed > LEASE_SECONDS / 10:
                    renewed = time.monotonic()
                    with contextlib.suppress(ClosedError, futures.TimeoutError):
                        self._send({"request": "renew", "id": 0}, timeout=0)
            if not self._is_hanging_up:
                self._deliver_last_counts()
        except codec.ProtocolError as error:
            self.protocol_error = error
        finally:
            counter_file, self.counter_file = self.counter_file, None
            if counter_file:
                counter_file.close()
            self.closed.set()
            for request_id in list(self._awaited):
                if reply := self._awaited.pop(request_id, None):
                    reply.set_exception(ClosedError())

    def _deliver_last_counts(self) -> None:
        before = self._last_tick
        if self._has_said_goodbye:
            return
        if not (file := self.counter_file):
            self.has_lost_last_counts = before is not None
            return
        frame, is_whole = file.salvage(
            before.time if before else 0, clock.now() - self.clock_offset
        )
        # A simulation's counts are not in the file.
        is_simulation = bool(frame and before and Simulation in before)
        self.has_lost_last_counts = is_simulation or not is_whole
        for message in codec.FrameReader().feed(frame):
            batch = codec.decode_batch(message)
            # A tick replaces all levels, so those that the file lacks stay as they last were.
            levels = {
                kind: rows
                for kind, rows in (before.tables if before else {}).items()
                if SCHEMAS[kind].is_level and kind is not ThreadCalls
            }
            self._pass_on(replace(batch, tables={**levels, **batch.tables}))

    def _pass_on(self, batch: Batch) -> None:
        if Tick in batch:
            self._last_tick = batch
        # A batch is never dated in the future, whatever the shim says.
        local_time = min(max(batch.time + self.clock_offset, 0), clock.now())
        self._on_batch(replace(batch, source=self._source, time=local_time))

    def _receive(self) -> bytes:
        try:
            data, descriptors, _, _ = socket.recv_fds(self._connection, 1 << 18, 1)
        except OSError:
            return b""
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            self._passed_descriptors.append(descriptor)
        return data

    def _deliver(self, message: dict[str, Any]) -> None:
        match message:
            case {"reply": int(request_id)}:
                self._resolve(request_id, message.get("error"), message.get("value"))
            case {"log": str(text), "age": int(age)}:
                LOG.info("shim of source %d, %.3f s ago: %s", self._source, age / 1e9, text)
            case {"goodbye": int() | None as status}:
                self._has_said_goodbye, self.exit_status = True, status
            case {"events": _} if self._clock_offset is not None:
                if (batch := codec.decode_batch(message)).tables:
                    self._pass_on(batch)

    def _resolve(self, request_id: int, error: object, value: Any) -> None:
        if self._clock_offset is None and error is None:
            self._align_clocks(value)
        if reply := self._awaited.pop(request_id, None):
            if error is None:
                reply.set_result(value)
            else:
                reply.set_exception(RequestError(str(error)))

    def _align_clocks(self, hello: object) -> None:
        match hello:
            case {"time": int(shim_time)}:
                # The shim has our monotonic clock, unless it is in a time namespace.
                if self._hello_sent <= shim_time + clock.MONOTONIC_ORIGIN <= clock.now():
                    self._clock_offset = clock.MONOTONIC_ORIGIN
                else:
                    self._clock_offset = clock.now() - shim_time
            case _:
                raise codec.ProtocolError("the reply to our hello has no time")
