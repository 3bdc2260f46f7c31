"""Follows one process until it exits. Each program that it execs is a new source."""

import itertools
import threading
import time
from collections.abc import Callable
from typing import Literal

from liveprof import faults
from liveprof.linux import proc
from liveprof.linux.process import ProcessHandle, Program
from liveprof.log import LOG
from liveprof.monitor.hosts.host import SourceContext
from liveprof.monitor.process.attachment import Attachment
from liveprof.monitor.process.death import DeathWatch
from liveprof.monitor.process.forks import ForkChannels, Heir
from liveprof.pollers.host import HostPoller
from liveprof.pollers.process import ProcessPoller, describe
from liveprof.protocol import clock
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import Ended, Process
from liveprof.sampler.client import SamplerClient

KEYFRAME_INTERVAL = 60 * clock.SECOND
_REFRESH_POLL_SECONDS = 0.01

EndReason = Literal["exit", "exec", "detach"]


class ProcessMonitor:
    """Its thread polls the process from outside, and calls `on_end` as its last step."""

    def __init__(
        self,
        process: ProcessHandle,
        context: SourceContext,
        host: HostPoller,
        tick_seconds: Callable[[], float],
        on_end: Callable[[ProcessHandle], None],
        forks: ForkChannels | None,
        heir: Heir | None,
        sampler: SamplerClient | None,
    ) -> None:
        self._sampler = sampler
        self._forks = forks
        self._heir = heir
        self._process = process
        self._context = context
        self._host = host
        self._tick_seconds = tick_seconds
        self._is_stopping = False
        self._wake = threading.Event()
        self._poller: ProcessPoller | None = None
        # A profiler that runs inside its target will not see that die.
        self._death = None if context.options.current.is_in_target else DeathWatch(process)
        self.attachment = self._new_attachment()
        self._thread = faults.start_thread(f"poller {process.pid}", self._run, on_end)

    @property
    def source(self) -> int:
        return self.attachment.source

    def refresh_now(self, timeout: float) -> None:
        """Returns once the hooks fit what the process has loaded, or after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        attachment = None
        while self._thread.is_alive() and time.monotonic() < deadline:
            if attachment is not self.attachment:  # After an exec, ask the new one.
                attachment = self.attachment
                done = attachment.request_refresh()
            if not attachment.program.is_running():
                self._wake.set()
                time.sleep(_REFRESH_POLL_SECONDS)
            elif done.wait(_REFRESH_POLL_SECONDS) and attachment is self.attachment:
                return

    def add_notice(self, topic: str, text: str) -> None:
        """From any thread. The notice is about the program that the process runs now."""
        notices = self.attachment.notices
        notices.add(topic, text)
        notices.publish_changes()

    def ask_to_stop(self) -> None:
        self._is_stopping = True
        self._wake.set()

    def await_stop(self, deadline: float) -> None:
        self._thread.join(max(deadline - time.monotonic(), 0))

    def _new_attachment(self) -> Attachment:
        source, program = next(self._context.source_ids), Program(self._process)
        return Attachment(
            program,
            source,
            self._context,
            self._tick_seconds,
            self._living_tids,
            self._forks,
            self._sampler,
        )

    def _living_tids(self) -> frozenset[int]:
        return self._poller.threads.inner_tids if self._poller else frozenset()

    def _run(self, on_end: Callable[[ProcessHandle], None]) -> None:
        # A bug is reported before `on_end`, because that may let the whole monitor close.
        with faults.reported():
            for execs in itertools.count():
                if self._watch_program(execs) != "exec":
                    break
                self.attachment = self._new_attachment()
        on_end(self._process)

    def _watch_program(self, execs: int) -> EndReason:
        options, first = self._context.options.current, self.attachment.program.first_stat
        definition = describe(self._process, execs, full_command=options.full_command)
        heir = self._heir
        if heir and not first:
            definition = _describe_ended(heir, full_command=options.full_command)
        LOG.info("source %d is pid %d, after %d execs", self.source, definition.pid, execs)
        definition = definition._replace(command=options.title or definition.command)
        poller = self._poller = ProcessPoller(definition, self._host, self.source)
        if first:
            self._poll(poller, first)
        if first and self._death and not heir:  # Most forks are too brief to be worth the reads.
            self._death.note_alive()
        self._context.publish(poller.keyframe())
        if heir and not self.attachment.inherit(heir):
            heir.turn_away()
        self._heir = None
        faults.start_thread(f"attachment {definition.pid}", self.attachment.run)
        try:
            reason = self._poll_until_end(poller, first) if first else "exit"
        finally:
            self.attachment.stop()
            self._host.release(self.source)
        LOG.info("source %d has ended: %s", self.source, reason)
        self._context.publish(Batch.of(self.source, clock.now(), [self._ending(reason, poller)]))
        return reason

    def _ending(self, reason: EndReason, poller: ProcessPoller) -> Ended:
        death, self._death = self._death, None  # That closes its descriptor.
        if reason != "exit" or not death:
            return Ended(reason)
        of_child = self._context.status_of_child(self._process.pid)
        told = self.attachment.exit_status if of_child is None else of_child
        return death.ending(told, is_memory_of_cgroup=poller.is_memory_of_cgroup)

    def _poll(self, poller: ProcessPoller, stat: proc.Stat) -> Batch | None:
        python = self.attachment.state.python
        try:
            if self._heir or self.attachment.is_young_heir:
                return poller.poll_totals(stat)
            return poller.poll(stat, python.thread_names, python.granted_memory, self._is_stopping)
        except proc.GONE:
            return None

    def _poll_until_end(self, poller: ProcessPoller, first: proc.Stat) -> EndReason:
        next_keyframe = clock.now() + KEYFRAME_INTERVAL
        while True:
            self._wake.wait(0 if self._is_stopping else self._tick_seconds())
            self._wake.clear()
            is_last = self._is_stopping
            stat = self._process.stat()
            if stat is None:
                return "exit"
            if self.attachment.program.is_replaced():
                return "exec"
            # An exiting process has no memory for a moment, and that poll is skipped. A kernel
            # thread never has any, and neither has a process whose main thread has ended.
            is_exiting = first.virtual_size and not stat.virtual_size and stat.state != "Z"
            if not is_exiting and (batch := self._poll(poller, stat)):
                self._context.publish(batch)
            if is_last:
                return "detach"
            if self._death and not is_exiting:
                self._death.note_alive()
            self.attachment.stacks.sync()  # After a refusal, the attachment's own thread sleeps.
            if clock.now() >= next_keyframe:
                self._context.publish(poller.keyframe())
                self.attachment.notices.publish_keyframe()
                next_keyframe = clock.now() + KEYFRAME_INTERVAL


def _describe_ended(heir: Heir, *, full_command: bool) -> Process:
    """A child that was gone before we could look is taken to be its ancestor's, and just begun."""
    ancestor = describe(heir.ancestor.program.process, 0, full_command=full_command)
    return ancestor._replace(pid=heir.process.pid, parent=ancestor.pid, started=clock.now())
