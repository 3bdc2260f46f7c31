"""Turns an agent's batches into ours: with our ids, on our clock, and unbroken by a lost link."""

from collections import deque
from dataclasses import dataclass, field, replace

from liveprof.monitor.hosts.host import SourceContext
from liveprof.monitor.process.hook_gaps import HookGaps
from liveprof.protocol import clock
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import PROBES_SCOPE, Ended, Keyframe, Notice, Process, Tick

PINGS_KEPT = 16
MAX_SOURCES = 4096


@dataclass
class _Source:
    id: int
    knowledge: Batch  # Its last probes scope.
    time: int = 0
    has_ended: bool = False
    hook_gaps: HookGaps = field(default_factory=HookGaps)


class RemoteSources:
    def __init__(self, wiring: SourceContext) -> None:
        self._wiring = wiring
        self._by_process: dict[tuple[int, int, int], _Source] = {}
        self._by_their_id: dict[int, _Source] = {}
        self._pings: deque[tuple[int, int]] = deque(maxlen=PINGS_KEPT)
        self._notice: Notice | None = None

    @property
    def living(self) -> list[int]:
        return [each.id for each in list(self._by_process.values()) if not each.has_ended]

    def their_id(self, source: int) -> int | None:
        return next((n for n, each in list(self._by_their_id.items()) if each.id == source), None)

    def begin_connection(self) -> None:
        for source in self._by_their_id.values():
            source.hook_gaps.begin()
        self._by_their_id = {}
        self._pings.clear()

    def note_ping(self, sent: int, their_time: int) -> None:
        now = clock.now()
        self._pings.append((now - sent, (sent + now) // 2 - their_time))

    def take(self, batch: Batch) -> None:
        for process in batch[Process][:1] if len(self._by_process) < MAX_SOURCES else ():
            self._by_their_id.setdefault(batch.source, self._source_of(process, batch.source))
        if not (source := self._by_their_id.get(batch.source)):
            return
        # The quickest round trip has the least room for error.
        time = min(max(batch.time + min(self._pings, default=(0, 0))[1], 0), clock.now())
        source.time = max(source.time, time)
        source.has_ended |= Ended in batch
        if batch.keyframe and batch.keyframe.scope == PROBES_SCOPE:
            source.knowledge = batch
            self._publish_knowledge(source)
        else:
            self._wiring.publish(batch := replace(batch, source=source.id, time=time))
            self._follow_hooks(source, batch)

    def _follow_hooks(self, source: _Source, batch: Batch) -> None:
        """The agent tells of its own gaps. Those between two agents are ours to tell."""
        source.hook_gaps.take(batch)
        if batch.keyframe and Tick in batch and (gaps := source.hook_gaps.end_after_loss()):
            self._wiring.publish(Batch.of(source.id, batch.time, gaps))

    def _source_of(self, process: Process, their_id: int) -> _Source:
        if known := self._by_their_id.get(their_id):
            return known
        # A new agent counts execs from zero again, so the command stands for them.
        key = (process.pid, process.started // (2 * clock.SECOND), hash(process.command))
        if key not in self._by_process or self._by_process[key].has_ended:
            blank = Batch.of(0, 0, [Keyframe(PROBES_SCOPE)])
            self._by_process[key] = _Source(next(self._wiring.source_ids), blank)
        return self._by_process[key]

    def set_notice(self, text: str) -> None:
        if self._notice != (notice := Notice("link", text)):
            self._notice = notice
            for source in self._by_process.values():
                if not source.has_ended:
                    source.time = clock.now()
                    self._publish_knowledge(source)

    def _publish_knowledge(self, source: _Source) -> None:
        notices = [*filter(None, [self._notice]), *source.knowledge[Notice]]
        tables = {**source.knowledge.tables, **({Notice: notices} if notices else {})}
        self._wiring.publish(Batch(source.id, source.time, tables))

    def end_the_absent(self, reason: str) -> None:
        """Those that this connection has not told of."""
        present = {each.id for each in self._by_their_id.values()}
        for source in self._by_process.values():
            if not source.has_ended and source.id not in present:
                source.has_ended = True
                gaps = source.hook_gaps.end_without_hooks(clock.now())
                self._wiring.publish(Batch.of(source.id, clock.now(), [*gaps, Ended(reason)]))
