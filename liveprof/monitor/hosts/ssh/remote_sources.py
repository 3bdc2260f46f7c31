"""Translates an agent's batches to our source ids and our clock.

A process keeps its source when a lost connection is restored, and is forgotten once it has ended.
"""

from collections import deque
from dataclasses import dataclass, field, replace

from liveprof.monitor.hosts.host import SourceContext
from liveprof.monitor.process.hook_gaps import HookGaps
from liveprof.protocol import clock
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import PROBES_SCOPE, Ended, Keyframe, Notice, Process, Tick

PINGS_KEPT = 16
MAX_LIVING_SOURCES = 4096

_Identity = tuple[int, int, int]  # It tells the same program again after a reconnection.


@dataclass
class _Source:
    id: int
    identity: _Identity
    probes_scope: Batch  # As the agent last sent it.
    time: int = 0
    hook_gaps: HookGaps = field(default_factory=HookGaps)


class RemoteSources:
    def __init__(self, context: SourceContext) -> None:
        self._context = context
        self._by_identity: dict[_Identity, _Source] = {}
        self._by_agent_id: dict[int, _Source] = {}  # Those that the present agent has defined.
        self._pings: deque[tuple[int, int]] = deque(maxlen=PINGS_KEPT)  # Round trip, and offset.
        self._notice: Notice | None = None

    @property
    def living(self) -> list[int]:
        return [each.id for each in list(self._by_identity.values())]

    def agent_id(self, source: int) -> int | None:
        return next((n for n, each in list(self._by_agent_id.items()) if each.id == source), None)

    def forget_agent(self) -> None:
        """The connection has ended, and the agent's hooks with it."""
        for source in self._by_agent_id.values():
            source.hook_gaps.begin()
        self._by_agent_id = {}
        self._pings.clear()

    def note_ping(self, sent: int, agent_time: int) -> None:
        now = clock.now()
        self._pings.append((now - sent, (sent + now) // 2 - agent_time))

    def add(self, batch: Batch) -> None:
        if batch[Process] and batch.source not in self._by_agent_id:
            self._define(batch.source, batch[Process][0])
        if not (source := self._by_agent_id.get(batch.source)):
            return
        # The quickest round trip gives the clock offset with the least room for error.
        _, offset = min(self._pings, default=(0, 0))
        time = min(max(batch.time + offset, 0), clock.now())
        source.time = max(source.time, time)
        if batch.keyframe and batch.keyframe.scope == PROBES_SCOPE:
            source.probes_scope = batch
            self._publish_probes_scope(source)
        else:
            self._context.publish(batch := replace(batch, source=source.id, time=time))
            self._track_hook_gaps(source, batch)
        if Ended in batch:
            self._retire(source)

    def set_notice(self, notice: Notice) -> None:
        """Shows a notice about the connection on every source, in place of the earlier one."""
        if self._notice != notice:
            self._notice = notice
            for source in self._by_identity.values():
                source.time = clock.now()
                self._publish_probes_scope(source)

    def end_missing(self, reason: str) -> None:
        """Ends the sources that the present agent has not defined."""
        present = {each.id for each in self._by_agent_id.values()}
        for source in [each for each in self._by_identity.values() if each.id not in present]:
            gaps = source.hook_gaps.end_without_hooks(clock.now())
            self._context.publish(Batch.of(source.id, clock.now(), [*gaps, Ended(reason)]))
            self._retire(source)

    def _define(self, agent_id: int, process: Process) -> None:
        # A new agent counts execs from 0 again, so programs are told apart by their command.
        identity = (process.pid, process.started // (2 * clock.SECOND), hash(process.command))
        if identity not in self._by_identity:
            if len(self._by_identity) >= MAX_LIVING_SOURCES:
                return
            blank = Batch.of(0, 0, [Keyframe(PROBES_SCOPE)])
            self._by_identity[identity] = _Source(next(self._context.source_ids), identity, blank)
        self._by_agent_id[agent_id] = self._by_identity[identity]

    def _retire(self, source: _Source) -> None:
        del self._by_identity[source.identity]
        self._by_agent_id = {n: each for n, each in self._by_agent_id.items() if each is not source}

    def _track_hook_gaps(self, source: _Source, batch: Batch) -> None:
        """Each agent reports the gaps of its own time. This reports those between 2 agents."""
        source.hook_gaps.add(batch)
        if batch.keyframe and Tick in batch and (gaps := source.hook_gaps.end_after_loss()):
            self._context.publish(Batch.of(source.id, batch.time, gaps))

    def _publish_probes_scope(self, source: _Source) -> None:
        notices = [*filter(None, [self._notice]), *source.probes_scope[Notice]]
        tables = {**source.probes_scope.tables, **({Notice: notices} if notices else {})}
        self._context.publish(Batch(source.id, source.time, tables))
