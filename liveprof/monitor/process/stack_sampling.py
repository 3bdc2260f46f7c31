"""Tells the host's sampler of one process: its memory, its counter file, and the options."""

import threading
from collections.abc import Mapping, Sequence

from liveprof.attach.connect.counter_file import CounterFile
from liveprof.attach.connect.subscription import Subscription
from liveprof.monitor.options import SharedOptions
from liveprof.monitor.process.notices import NoticePublisher
from liveprof.monitor.process.target_state import TargetState
from liveprof.protocol.events.memory import GgmlBuffer
from liveprof.sampler.client import SamplerClient

_NOT_SHOWN = "The memory account and Python's stacks are not shown"


class StackSampling:
    """Any thread may call its methods. With no sampler, they do nothing."""

    def __init__(
        self,
        sampler: SamplerClient | None,
        source: int,
        state: TargetState,
        notices: NoticePublisher,
        options: SharedOptions,
    ) -> None:
        self._sampler, self._source = sampler, source
        self._state, self._notices, self._options = state, notices, options
        self._lock = threading.Lock()
        self._sent_counter_file: CounterFile | None = None
        self._sent_libraries: Mapping[str, int] = {}
        self._sent_buffers: Sequence[GgmlBuffer] = ()
        self._is_on: bool | None = None
        self.subscription: Subscription | None = None

    def sync(self) -> None:
        with self._lock:
            if not (sampler := self._sampler):
                return
            if sampler.problem:
                self._notices.add("stacks", f"{_NOT_SHOWN}: {sampler.problem}.")
                self._notices.publish_changes()
                return
            sampler.account_for(self._source, self._state.python.pid)
            self._state.jax_compiles = sampler.compiles.get(self._source, ())
            if (buffers := self._state.ggml_buffers) != self._sent_buffers:
                sampler.set_buffers(self._source, buffers)
                self._sent_buffers = buffers
            if self._source in sampler.watched or self._start(sampler):
                self._send_changes(sampler)

    def flush(self) -> None:
        if (sampler := self._sampler) and self._source in sampler.watched:
            sampler.flush(self._source)

    def stop(self) -> None:
        with self._lock:
            sampler, self._sampler = self._sampler, None
        if sampler:
            sampler.forget(self._source)

    def _start(self, sampler: SamplerClient) -> bool:
        """A native program is only sampled once it has ops."""
        python = self._state.python
        readable = python.memory_and_libraries()
        if not (readable or (self.subscription and self._state.has_ops and python.is_absent)):
            return False
        sampler.watch(self._source, python.pid, readable, self._options.current.first_stack_id)
        self._sent_counter_file, self._is_on = None, None
        self._sent_libraries = readable[1] if readable else {}
        return True

    def _send_changes(self, sampler: SamplerClient) -> None:
        readable = self._state.python.memory_and_libraries()
        if readable and readable[1] != self._sent_libraries:
            self._sent_libraries = readable[1]
            sampler.set_libraries(self._source, self._sent_libraries)
        subscription = self.subscription
        file = subscription and subscription.counter_file
        if subscription and file and file is not self._sent_counter_file:
            sampler.use_counter_file(self._source, file, subscription.clock_offset)
            self._sent_counter_file = file
        if (is_on := self._options.current.is_collecting) != self._is_on:
            sampler.set_sampling(self._source, is_on)
            self._is_on = is_on
