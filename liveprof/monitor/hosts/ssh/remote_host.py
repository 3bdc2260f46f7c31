"""The watched processes of another machine. A lost connection is retried until we stop."""

import contextlib
import itertools
import logging
import threading
import time
from concurrent import futures
from dataclasses import asdict, replace
from typing import Any

from liveprof import faults
from liveprof.errors import LiveprofError
from liveprof.log import LOG
from liveprof.monitor.hosts.host import SourceContext
from liveprof.monitor.hosts.ssh.channel import PING_SECONDS, SILENCE_SECONDS, messages_from
from liveprof.monitor.hosts.ssh.connection import SshConnection
from liveprof.monitor.hosts.ssh.remote_sources import RemoteSources
from liveprof.protocol import clock, codec
from liveprof.protocol.events.core import Notice
from liveprof.sampler.stack_table import MAX_NODES

FIRST_PINGS = 4  # These align the clocks, before the agent is asked to watch anything.
LONGEST_WAIT_SECONDS = 30.0
ANSWER_TIMEOUT_SECONDS = 30.0
# The topics of the notices for a connection that is down now, and for one that was down earlier.
DOWN_TOPIC, OUTAGE_TOPIC = "link down", "link"


class RemoteHostMonitor:
    """`connection` must be open already."""

    def __init__(self, connection: SshConnection, context: SourceContext) -> None:
        self._connection = connection
        self._options = context.options
        self._options_lock = threading.Lock()
        self._is_reconnection = False
        self._first_stack_id = 0
        self._sources = RemoteSources(context)
        self._known: tuple[tuple[int, int], ...] = ()  # Each watched pid, with its start time.
        self._answers: dict[int, futures.Future[Any]] = {}
        self._question_ids = itertools.count()
        self._stop = threading.Event()
        self._last_message_at: float | None = None  # It is None while there is no connection.
        self._pongs = 0
        self._is_ready = self.is_capturing = self.has_finished = False
        self.refusal: str | None = None
        self._thread = faults.start_thread(f"ssh {connection.host}", self._run)
        faults.start_thread("pinger", self._keep_pinging)

    @property
    def living_sources(self) -> list[int]:
        return self._sources.living

    @property
    def is_ready(self) -> bool:
        return self._is_ready or self.has_finished

    def capture(self, seconds: float) -> None:
        self._connection.sender.send({"capture": seconds})

    def measure_memory(self) -> None:
        self._connection.sender.send({"measure_memory": True})

    def notify_options_changed(self) -> None:
        # The lock keeps older options from being sent after newer ones.
        with self._options_lock:
            options = self._options.current
            if self._is_reconnection:  # The first agent has made the opening capture.
                options = replace(options, capture=None, first_stack_id=self._first_stack_id)
            self._connection.sender.send({"options": asdict(options)})

    def source_line(self, source: int, file: str, number: int) -> str | None:
        question = next(self._question_ids)
        answer = self._answers[question] = futures.Future()
        place = (self._sources.agent_id(source), file, number)
        self._connection.sender.send({"line": place, "id": question})
        futures.wait([answer], ANSWER_TIMEOUT_SECONDS)
        del self._answers[question]
        text = answer.result() if answer.done() else None
        return text if isinstance(text, str) else None

    def ask_to_stop(self) -> None:
        self._stop.set()
        self._connection.sender.close()  # The agent then sends its last counts, and ends.

    def await_stop(self, deadline: float) -> None:
        if self._last_message_at is not None:
            self._thread.join(max(deadline - time.monotonic(), 0))
        self._connection.kill()
        self._thread.join(1.0)

    def _run(self) -> None:
        try:
            cause = self._serve_connection()
            while not self.has_finished and self._reconnect(cause):
                cause = self._serve_connection()
        finally:
            self._sources.end_missing("detach" if self._stop.is_set() else "exit")
            self.has_finished = True

    def _serve_connection(self) -> str:
        """Handles the agent's messages until the connection ends. Returns why it has ended."""
        self._is_reconnection = bool(self._known)
        self._first_stack_id += 2 * MAX_NODES * self._is_reconnection
        self._last_message_at, self._pongs = time.monotonic(), 0
        self._connection.sender.send({"ping": clock.now()})
        try:
            for message in messages_from(self._connection.descriptor):
                self._last_message_at = time.monotonic()
                self._handle(message)
            return self._connection.last_error_line() or "the agent has fallen silent"
        except codec.ProtocolError as error:
            return str(error)
        finally:
            self._last_message_at, self.is_capturing = None, False
            self._sources.forget_agent()
            self._connection.close()

    def _reconnect(self, cause: str) -> bool:
        host, wait = self._connection.host, 1.0
        LOG.info("the connection to %s has ended: %s", host, cause)
        lost = f"The connection to {host} is down, so the hooks there come off. Trying again."
        while not self._stop.is_set():
            self._sources.set_notice(Notice(DOWN_TOPIC, f"{lost} ({cause})"))
            if self._stop.wait(wait):
                break
            try:
                self._connection.open(may_prompt=False)
            except LiveprofError as error:
                cause, wait = str(error).rstrip("."), min(2 * wait, LONGEST_WAIT_SECONDS)
                continue
            outage = f"The connection to {host} was down for a while, and that time is missing."
            self._sources.set_notice(Notice(OUTAGE_TOPIC, outage))
            return not self._stop.is_set()
        return False

    def _handle(self, message: dict[str, Any]) -> None:
        match message:
            case {"columns": _}:
                self._sources.add(codec.decode_batch(message))
            case {"pong": int(sent), "time": int(agent_time)}:
                self._note_pong(sent, agent_time)
            case {"watching": known}:
                self._known = known
            case {"state": (bool(is_ready), bool(is_capturing), bool(has_finished))}:
                self._is_ready, self.is_capturing = is_ready or self._is_ready, is_capturing
                if is_ready:
                    self._sources.end_missing("exit")
                if has_finished:
                    self._finish()
            case _:
                self._handle_report(message)

    def _handle_report(self, message: dict[str, Any]) -> None:
        match message:
            case {"fault": str(fault)}:
                faults.announce(f"On {self._connection.host}: {fault}")
            case {"log": str(text)}:
                LOG.info("on %s: %s", self._connection.host, text)
            case {"refusal": str(text)}:
                self.refusal = f"On {self._connection.host}: {text}"
                self._finish()
            case {"id": int(number), "line": answer}:
                with contextlib.suppress(KeyError, futures.InvalidStateError):
                    self._answers[number].set_result(answer)

    def _finish(self) -> None:
        self.has_finished = True
        self._connection.sender.close()

    def _note_pong(self, sent: int, agent_time: int) -> None:
        self._sources.note_ping(sent, agent_time)
        self._pongs += 1
        if self._pongs < FIRST_PINGS:
            self._connection.sender.send({"ping": clock.now()})
        elif self._pongs == FIRST_PINGS:
            self.notify_options_changed()
            request = {
                "watch": self._connection.pids,
                "known": self._known,
                "log": LOG.isEnabledFor(logging.INFO),
            }
            self._connection.sender.send(request)

    def _keep_pinging(self) -> None:
        while not (self._stop.wait(PING_SECONDS) or self.has_finished):
            if (last_message_at := self._last_message_at) is not None:
                self._connection.sender.send({"ping": clock.now()})
                if time.monotonic() - last_message_at > SILENCE_SECONDS:
                    self._connection.kill()
