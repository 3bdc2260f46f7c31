"""What importers fill in: calls and allocations in any order, and what is known of their makers."""

from dataclasses import dataclass, field

from liveprof.formats.traces.sorting import Sorter
from liveprof.protocol import events as e

MAX_NAMES = 16_384
MAX_NAME_LENGTH = 4096
MAX_THREADS = 4096
MAX_PROCESSES = 512
ALLOCATION = 1  # Stands where a call has its negated duration.

Inputs = tuple[tuple[str | None, e.Shape | None], ...]


@dataclass
class TraceProcess:
    definition: e.Process
    threads: dict[int, e.Thread] = field(default_factory=dict)  # By their number in the trace.
    description: list[e.Event] = field(default_factory=list)  # `Host` and each `Gpu`.
    knowledge: list[e.Event] = field(default_factory=list)  # Its probes scope.


class Trace:
    def __init__(self) -> None:
        self.records = Sorter()
        self.processes: list[TraceProcess] = []
        self.ops: dict[tuple[str, str, str], int] = {}
        self.modules: dict[str, int] = {}
        self.origin = 0  # To add to every time.
        self.first, self.last = 2**63, 0
        self.dropped = 0
        self.losses: list[str] = []

    def op(self, name: str, device: str, kind: str) -> int:
        key = (name[:MAX_NAME_LENGTH], device, kind)
        if key not in self.ops and len(self.ops) >= MAX_NAMES:
            key = (e.PAST_THE_LIMIT, device, kind)
        return self.ops.setdefault(key, len(self.ops) + 1)

    def module(self, path: str) -> int:
        if len(self.modules) >= MAX_NAMES:
            return self.modules.get(path[:MAX_NAME_LENGTH], 0)
        return self.modules.setdefault(path[:MAX_NAME_LENGTH], len(self.modules) + 1)

    def add_call(
        self,
        start: int,
        duration: int,
        thread: int,
        op: int,
        module: int,
        inputs: Inputs,
        correlation: int,
    ) -> None:
        self.first, self.last = min(self.first, start), max(self.last, start + duration)
        # A caller must sort before a callee that starts with it.
        self.records.add((start, -duration, thread, op, module, inputs, correlation))

    def add_allocation(
        self, time: int, thread: int, device: str, size: int, address: int | None
    ) -> None:
        """A free has a negative size. Old traces give no address."""
        self.first, self.last = min(self.first, time), max(self.last, time)
        self.records.add((time, ALLOCATION, thread, device, size, address))
