"""Watches processes for a viewer on another host, over stdin and stdout, until it falls silent."""

import itertools
import logging
import os
import threading
import time
from typing import Any

from liveprof import faults
from liveprof.errors import LiveprofError
from liveprof.linux.process import ProcessHandle
from liveprof.log import LOG
from liveprof.monitor.hosts.host import SourceContext
from liveprof.monitor.hosts.local_host import LocalHostMonitor
from liveprof.monitor.hosts.ssh.channel import GREETING, SILENCE_SECONDS, Sender, messages_from
from liveprof.monitor.options import Options
from liveprof.protocol import clock, codec
from liveprof.version import __version__

POLL_SECONDS = 0.1
STOP_SECONDS = 4.0


class Agent:
    def __init__(self) -> None:
        os.write(1, GREETING + __version__.encode() + b"\n")
        self._sender = Sender(os.dup(1))
        self._host: LocalHostMonitor | None = None
        self._heard_at = time.monotonic()
        self._stop = threading.Event()

    def serve(self) -> None:
        collector = faults.Collector(lambda fault: self._sender.send({"fault": fault}))
        faults.start_thread("listener", self._listen)
        said = None
        while not (self._stop.wait(POLL_SECONDS) or self._sender.has_failed):
            if time.monotonic() - self._heard_at > SILENCE_SECONDS:
                break
            if host := self._host:
                state = (host.is_ready, host.is_capturing, host.has_finished)
                if state != said:
                    self._sender.send({"state": (said := state)})
        if self._host:
            self._host.ask_to_stop()
            self._host.await_stop(time.monotonic() + STOP_SECONDS)
        collector.close()
        self._sender.close(patience=1.0)

    def _listen(self) -> None:
        with faults.reported():
            for message in messages_from(0):
                self._heard_at = time.monotonic()
                self._obey(message)
        self._stop.set()

    def _obey(self, message: dict[str, Any]) -> None:
        match message:
            case {"ping": sent}:
                self._sender.send({"pong": sent, "time": clock.now()})
            case {"watch": pids, "known": known, "options": options, "log": wants_log}:
                if wants_log:
                    LOG.setLevel(logging.DEBUG)
                    LOG.addHandler(_LogSender(self._sender))
                self._watch(pids, dict(known), Options(**options))
            case {"capture": seconds} if self._host:
                self._host.capture(seconds)
            case {"kernels": is_wanted} if self._host:
                self._host.time_kernels(is_wanted)
            case {"stack": (source, tid), "id": number}:
                faults.start_thread("stack", self._send_stack, number, source, tid)

    def _watch(self, pids: tuple[int, ...], known: dict[int, int], options: Options) -> None:
        """After a lost link, `known` has each pid's start: another may have the pid by now."""
        try:
            processes = [ProcessHandle(*each) for each in known.items()] or [
                ProcessHandle.find(pid) for pid in pids
            ]
        except LiveprofError as error:
            self._sender.send({"refusal": str(error)})
            return
        self._sender.send({"watching": [(each.pid, each.start_ticks) for each in processes]})
        wiring = SourceContext(
            itertools.count(),
            lambda batch: self._sender.send(codec.as_message(batch)),
        )
        self._host = LocalHostMonitor(
            [each for each in processes if each.is_alive()], options, wiring
        )

    def _send_stack(self, number: int, source: int, tid: int) -> None:
        assert self._host
        try:
            self._sender.send({"id": number, "stack": self._host.python_stack(source, tid)})
        except LiveprofError as error:
            self._sender.send({"id": number, "stack": str(error)})


class _LogSender(logging.Handler):
    def __init__(self, sender: Sender) -> None:
        super().__init__()
        self._sender = sender

    def emit(self, record: logging.LogRecord) -> None:
        self._sender.send({"log": self.format(record)})
