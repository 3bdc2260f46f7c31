"""Ties a trace's kernels and copies to the ops that launched them, as the shim does."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from liveprof.analysis.model.rows.kernels import is_collective_kernel
from liveprof.analysis.model.rows.steps import Phase
from liveprof.analysis.steps.phases import region_of_op
from liveprof.protocol.events.core import OpName
from liveprof.protocol.events.gpu import GpuBusy, GpuPhase, GpuTime
from liveprof.protocol.schema import Event

LAUNCHES_KEPT = 1 << 17
_FIELDS = ("duration", "busy", "communicating", "computing", "in_kernels")


class _Cover:
    """The time in which any of some intervals held. They must come in the order of their starts."""

    def __init__(self) -> None:
        self.until: int | None = None

    def add(self, start: int, end: int) -> int:
        """Returns how much of the interval is new."""
        start = start if self.until is None else max(start, self.until)
        self.until = max(start, end)
        return self.until - start


class GpuCounter:
    """Launches and kernels must be added in the order of their start times."""

    def __init__(self, names: Sequence[OpName]) -> None:
        self._regions = {each.id: region for each in names if (region := region_of_op(each.name))}
        self._phases: Counter[Phase] = Counter()
        self._launches: dict[int, tuple[int, ...]] = {}
        self._older_launches: dict[int, tuple[int, ...]] = {}
        self._covers: dict[tuple[str, str], _Cover] = defaultdict(_Cover)  # By device and field.
        self._times: dict[int, list[int]] = defaultdict(lambda: [0, 0])
        self._busy: dict[str, Counter[str]] = defaultdict(Counter)

    def note_launch(self, correlation: int, ops: tuple[int, ...]) -> None:
        if len(self._launches) == LAUNCHES_KEPT:
            self._older_launches, self._launches = self._launches, {}
        self._launches[correlation] = ops

    def add(self, work: OpName, start: int, end: int, correlation: int) -> int:
        """Counts a kernel or a copy. Returns the op that launched it, or 0."""
        totals, until = self._busy[work.device], self._covers[work.device, "busy"].until
        totals["duration"] += max(end - (start if until is None else until), 0)
        busy_before = totals["busy"]
        purpose = "communicating" if is_collective_kernel(work.name) else "computing"
        for field in ("busy", "in_kernels", purpose) if work.kind == "op" else ("busy",):
            totals[field] += self._covers[work.device, field].add(start, end)
        ops = self._launches.get(correlation) or self._older_launches.get(correlation, ())
        for op in dict.fromkeys(ops):  # An op that is nested in itself counts once.
            self._times[op][0] += (end - start) * (op == ops[-1])
            self._times[op][1] += end - start
        self._phases[self._phase_of(work, ops)] += totals["busy"] - busy_before
        return ops[-1] if ops else 0

    def _phase_of(self, work: OpName, ops: tuple[int, ...]) -> Phase:
        """A trace has no modules, so an op's kernel is of the forward pass unless a label says."""
        regions = (self._regions[op] for op in reversed(ops) if op in self._regions)
        return next(regions, Phase.FORWARD if ops and work.kind == "op" else Phase.OTHER)

    def take_tick(self) -> list[Event]:
        events: list[Event] = [GpuTime(op, *times) for op, times in self._times.items()]
        events += [
            GpuBusy(device, *(totals[field] for field in _FIELDS))
            for device, totals in self._busy.items()
        ]
        events += [GpuPhase(phase.value, time) for phase, time in self._phases.items()]
        self._phases.clear()
        self._times.clear()
        self._busy.clear()
        return events
