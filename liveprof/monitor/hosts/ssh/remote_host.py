"""The watched processes of another machine. A link that drops is tried again until we stop."""

import contextlib
import itertools
import logging
import threading
import time
from concurrent import futures
from dataclasses import asdict, replace
from typing import Any

from liveprof import faults
from liveprof.cpython.heap import UnreadableError
from liveprof.errors import LiveprofError
from liveprof.log import LOG
from liveprof.monitor.hosts.host import SourceContext
from liveprof.monitor.hosts.ssh.channel import PING_SECONDS, SILENCE_SECONDS, messages_from
from liveprof.monitor.hosts.ssh.connection import SshConnection
from liveprof.monitor.hosts.ssh.remote_sources import RemoteSources
from liveprof.monitor.options import Options
from liveprof.protocol import clock, codec
from liveprof.protocol.events import SourceLine
from liveprof.protocol.validation import checker

FIRST_PINGS = 4
LONGEST_WAIT_SECONDS = 30.0
STACK_SECONDS = 30.0


class RemoteHostMonitor:
    """It is given a link that is open."""

    def __init__(self, link: SshConnection, options: Options, wiring: SourceContext) -> None:
        self._link = link
        self._options = options
        self._sources = RemoteSources(wiring)
        self._known: tuple[tuple[int, int], ...] = ()
        self._stacks: dict[int, futures.Future[Any]] = {}
        self._stack_ids = itertools.count()
        self._stop = threading.Event()
        self._heard_at: float | None = None  # While it is connected.
        self._pongs = 0
        self._is_ready = self.is_capturing = self.has_finished = False
        self.refusal: str | None = None
        self._thread = faults.start_thread(f"link {link.host}", self._run)
        faults.start_thread("pinger", self._keep_pinging)

    @property
    def living_sources(self) -> list[int]:
        return self._sources.living

    @property
    def is_ready(self) -> bool:
        return self._is_ready or self.has_finished

    def capture(self, seconds: float) -> None:
        self._link.sender.send({"capture": seconds})

    def time_kernels(self, is_wanted: bool) -> None:
        self._options = replace(self._options, kernels=is_wanted)
        self._link.sender.send({"kernels": is_wanted})

    def python_stack(self, source: int, tid: int) -> list[SourceLine]:
        number = next(self._stack_ids)
        self._stacks[number] = futures.Future()
        self._link.sender.send({"stack": (self._sources.their_id(source), tid), "id": number})
        try:
            answer = self._stacks[number].result(STACK_SECONDS)
        except futures.TimeoutError:
            answer = f"{self._link.host} does not answer"
        del self._stacks[number]
        if not checker(tuple[tuple[int, str, int, str], ...])(answer):
            raise UnreadableError(str(answer))
        return [SourceLine(*each) for each in answer]

    def ask_to_stop(self) -> None:
        self._stop.set()
        self._link.sender.close()  # The agent then sends its last counts, and ends.

    def await_stop(self, deadline: float) -> None:
        if self._heard_at is not None:
            self._thread.join(max(deadline - time.monotonic(), 0))
        self._link.cut()
        self._thread.join(1.0)

    def _run(self) -> None:
        try:
            cause = self._converse()
            while not self.has_finished and self._reconnect(cause):
                cause = self._converse()
        finally:
            self._sources.begin_connection()
            self._sources.end_the_absent("detach" if self._stop.is_set() else "exit")
            self.has_finished = True

    def _converse(self) -> str:
        """Returns why it has ended."""
        self._sources.begin_connection()
        self._heard_at, self._pongs = time.monotonic(), 0
        self._link.sender.send({"ping": clock.now()})
        try:
            for message in messages_from(self._link.descriptor):
                self._heard_at = time.monotonic()
                self._take(message)
            return self._link.last_words() or "it has fallen silent"
        except codec.ProtocolError as error:
            return str(error)
        finally:
            self._heard_at, self.is_capturing = None, False
            self._link.close()

    def _reconnect(self, cause: str) -> bool:
        host, wait = self._link.host, 1.0
        LOG.info("the link to %s has ended: %s", host, cause)
        lost = f"The link to {host} is down, and the hooks there come off. Trying again."
        while not self._stop.is_set():
            self._sources.set_notice(f"{lost} ({cause})")
            if self._stop.wait(wait):
                break
            try:
                self._link.open(may_prompt=False)
            except LiveprofError as error:
                cause, wait = str(error).rstrip("."), min(2 * wait, LONGEST_WAIT_SECONDS)
                continue
            self._sources.set_notice(f"The link to {host} was down for a while, which is missing.")
            return not self._stop.is_set()
        return False

    def _take(self, message: dict[str, Any]) -> None:
        match message:
            case {"columns": _}:
                self._sources.take(codec.decode_batch(message))
            case {"pong": int(sent), "time": int(their_time)}:
                self._note_pong(sent, their_time)
            case {"watching": known}:
                self._known, self._options = known, replace(self._options, capture=None)
            case {"state": (bool(is_ready), bool(is_capturing), bool(has_finished))}:
                self._is_ready, self.is_capturing = is_ready or self._is_ready, is_capturing
                if is_ready:
                    self._sources.end_the_absent("exit")
                if has_finished:
                    self._finish()
            case _:
                self._take_news(message)

    def _take_news(self, message: dict[str, Any]) -> None:
        match message:
            case {"fault": str(fault)}:
                faults.announce(f"On {self._link.host}: {fault}")
            case {"log": str(text)}:
                LOG.info("on %s: %s", self._link.host, text)
            case {"refusal": str(text)}:
                self.refusal = f"On {self._link.host}: {text}"
                self._finish()
            case {"id": int(number), "stack": answer}:
                with contextlib.suppress(KeyError, futures.InvalidStateError):
                    self._stacks[number].set_result(answer)

    def _finish(self) -> None:
        self.has_finished = True
        self._link.sender.close()

    def _note_pong(self, sent: int, their_time: int) -> None:
        self._sources.note_ping(sent, their_time)
        self._pongs += 1
        if self._pongs < FIRST_PINGS:
            self._link.sender.send({"ping": clock.now()})
        elif self._pongs == FIRST_PINGS:
            wish = {
                "watch": self._link.pids,
                "known": self._known,
                "options": asdict(self._options),
                "log": LOG.isEnabledFor(logging.INFO),
            }
            self._link.sender.send(wish)

    def _keep_pinging(self) -> None:
        while not (self._stop.wait(PING_SECONDS) or self.has_finished):
            if (heard_at := self._heard_at) is not None:
                self._link.sender.send({"ping": clock.now()})
                if time.monotonic() - heard_at > SILENCE_SECONDS:
                    self._link.cut()
