"""Ties a trace's kernels and copies to the ops that launched them, as the shim does."""

from collections import defaultdict

from liveprof.protocol.gpu import GpuBusy, GpuTime
from liveprof.protocol.schema import Event

LAUNCHES_KEPT = 1 << 17


class GpuCounter:
    """Launches and kernels must be added in the order of their start times."""

    def __init__(self) -> None:
        self._launches: dict[int, tuple[int, ...]] = {}
        self._older_launches: dict[int, tuple[int, ...]] = {}
        self._busy_until: dict[str, int] = {}
        self._times: dict[int, list[int]] = defaultdict(lambda: [0, 0])
        self._busy: dict[str, list[int]] = defaultdict(lambda: [0, 0])

    def note_launch(self, correlation: int, ops: tuple[int, ...]) -> None:
        if len(self._launches) == LAUNCHES_KEPT:
            self._older_launches, self._launches = self._launches, {}
        self._launches[correlation] = ops

    def add(self, device: str, start: int, end: int, correlation: int) -> int:
        """Counts a kernel or a copy. Returns the op that launched it, or 0."""
        until = self._busy_until.get(device, start)
        self._busy_until[device] = max(until, end)
        self._busy[device][0] += max(end - until, 0)
        self._busy[device][1] += max(end - max(until, start), 0)
        ops = self._launches.get(correlation) or self._older_launches.get(correlation, ())
        for op in dict.fromkeys(ops):  # An op that is nested in itself counts once.
            self._times[op][0] += (end - start) * (op == ops[-1])
            self._times[op][1] += end - start
        return ops[-1] if ops else 0

    def take_tick(self) -> list[Event]:
        events: list[Event] = [GpuTime(op, *times) for op, times in self._times.items()]
        events += [GpuBusy(device, *times) for device, times in self._busy.items()]
        self._times.clear()
        self._busy.clear()
        return events
