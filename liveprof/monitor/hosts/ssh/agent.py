"""Watches processes for a viewer on another host, which it talks to over stdin and stdout.

It stops when the viewer closes the connection or falls silent.
"""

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
from liveprof.monitor import dump
from liveprof.monitor.hosts.host import SourceContext
from liveprof.monitor.hosts.local_host import LocalHostMonitor
from liveprof.monitor.hosts.ssh.build_id import build_id
from liveprof.monitor.hosts.ssh.channel import GREETING, SILENCE_SECONDS, Sender, messages_from
from liveprof.monitor.options import Options, SharedOptions
from liveprof.protocol import clock, codec

POLL_SECONDS = 0.1
STOP_TIMEOUT_SECONDS = 4.0


class Agent:
    def __init__(self) -> None:
        os.write(1, GREETING + build_id().encode() + b"\n")
        self._sender = Sender(os.dup(1))
        self._options = SharedOptions(Options())  # These mirror the viewer's.
        self._host: LocalHostMonitor | None = None
        self._last_message_at = time.monotonic()
        self._stop = threading.Event()

    def serve(self) -> None:
        collector = faults.Collector(lambda fault: self._sender.send({"fault": fault}))
        faults.start_thread("listener", self._listen)
        sent_state = None
        while not (self._stop.wait(POLL_SECONDS) or self._sender.has_failed):
            if time.monotonic() - self._last_message_at > SILENCE_SECONDS:
                break
            if host := self._host:
                state = (host.is_ready, host.is_capturing, host.has_finished)
                if state != sent_state:
                    self._sender.send({"state": (sent_state := state)})
        if self._host:
            self._host.ask_to_stop()
            self._host.await_stop(time.monotonic() + STOP_TIMEOUT_SECONDS)
        collector.close()
        self._sender.close(timeout=1.0)

    def _listen(self) -> None:
        with faults.reported():
            for message in messages_from(0):
                self._last_message_at = time.monotonic()
                self._handle(message)
        self._stop.set()

    def _handle(self, message: dict[str, Any]) -> None:
        match message:
            case {"ping": sent}:
                self._sender.send({"pong": sent, "time": clock.now()})
            case {"watch": pids, "known": known, "log": wants_log}:
                if wants_log:
                    LOG.setLevel(logging.DEBUG)
                    LOG.addHandler(_LogSender(self._sender))
                self._watch(pids, dict(known))
            case {"capture": seconds} if self._host:
                self._host.capture(seconds)
            case {"measure_memory": _} if self._host:
                self._host.measure_memory()
            case {"options": options}:
                self._options.update(**options)
                if self._host:
                    self._host.notify_options_changed()
            case {"dump": pids}:
                self._dump(pids)
            case {"line": place, "id": question}:
                faults.start_thread("source line", self._send_line, question, *place)

    def _watch(self, pids: tuple[int, ...], known: dict[int, int]) -> None:
        """After a reconnection, `known` has each pid's start time, in case the pid was reused."""
        try:
            processes = [ProcessHandle(*each) for each in known.items()] or [
                ProcessHandle.find(pid) for pid in pids
            ]
        except LiveprofError as error:
            self._sender.send({"refusal": str(error)})
            return
        self._sender.send({"watching": [(each.pid, each.start_ticks) for each in processes]})
        context = SourceContext(
            itertools.count(),
            lambda batch: self._sender.send(codec.as_message(batch)),
            self._options,
        )
        self._host = LocalHostMonitor([each for each in processes if each.is_alive()], context)

    def _dump(self, pids: tuple[int, ...]) -> None:
        processes, problems = dump.find_all(pids)
        for batch in dump.batches_of(processes):
            self._sender.send(codec.as_message(batch))
        self._sender.send({"dumped": problems})

    def _send_line(self, question: int, source: int, file: str, number: int) -> None:
        text = self._host.source_line(source, file, number) if self._host else None
        self._sender.send({"id": question, "line": text})


class _LogSender(logging.Handler):
    def __init__(self, sender: Sender) -> None:
        super().__init__()
        self._sender = sender

    def emit(self, record: logging.LogRecord) -> None:
        self._sender.send({"log": self.format(record)})
