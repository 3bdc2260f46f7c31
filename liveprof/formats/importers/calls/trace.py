"""What an importer fills in: calls and allocations in any order, and their processes."""

import itertools
from dataclasses import dataclass, field
from typing import Any

from liveprof.formats.importers.calls.frame_names import frame_named
from liveprof.formats.importers.calls.work import Work
from liveprof.formats.sorting import Record, Sorter
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import core as e
from liveprof.protocol.events.stacks import StackFrame
from liveprof.protocol.schema import Event
from liveprof.text import formatting

MAX_NAMES = 16_384
MAX_NAME_LENGTH = 4096
MAX_THREADS = 4096
MAX_PROCESSES = 512
MAX_FRAMES = 65_536
# These mark a record that takes no time, in the field where a call has its negated duration.
ALLOCATION, LAUNCH = 1, 2
ROUNDING = 2000  # Old traces give starts and durations in whole microseconds.
# If all other events start later than this, a timestamp of 0 means that the time is missing.
LATEST_START, LATEST_START_OF_KERNELS = 24 * 3600 * SECOND, SECOND


@dataclass
class TraceProcess:
    definition: e.Process
    threads: dict[int, e.Thread] = field(default_factory=dict)  # By their number in the trace.
    description: list[Event] = field(default_factory=list)  # `Host` and each `Gpu`.
    probe_events: list[Event] = field(default_factory=list)  # The events of its probes scope.


class Trace:
    def __init__(self) -> None:
        self.records = Sorter()
        self.processes: list[TraceProcess] = []
        self.ops: dict[tuple[str, str, str, str | None], int] = {}
        self.frames: dict[str, StackFrame] = {}  # By the name that the trace gives each.
        self.modules: dict[str, int] = {}
        self.origin = 0  # It is added to every time.
        self.first = self.last = 0  # `repair_times` sets these.
        self.extents: dict[int, list[int]] = {}  # The first and last time of each thread.
        self._kernels, self._at_zero = Sorter(), Sorter()
        self._streams: set[int] = set()
        self.dropped = 0
        self.losses: list[str] = []

    def op(self, name: str, device: str, kind: str, engine: str | None = None) -> int:
        key = (name[:MAX_NAME_LENGTH], device, kind, engine)
        if key not in self.ops and len(self.ops) >= MAX_NAMES:
            key = (e.PAST_THE_LIMIT, device, kind, engine)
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
        correlation: int = 0,
        module: int = 0,
        inputs: e.Inputs = (),
        work: Work | None = None,
    ) -> None:
        """`correlation` ties a kernel or a copy to the call that launched it."""
        # A caller must sort before a callee that starts with it.
        record = (start, -duration, thread, op, correlation, module, inputs, work)
        self._add(record, start + duration)

    def add_kernel(self, start: int, duration: int, thread: int, *details: Any) -> None:
        """Adds a call whose thread is a GPU stream.

        Its end is checked against the next kernel's.
        """
        self._kernels.add((thread, start, duration, *details))

    def add_launch(self, time: int, thread: int, correlation: int) -> None:
        """For a trace that gives the moment of a launch, and no call for it."""
        self._add((time, LAUNCH, thread, correlation), time)

    def add_frame(self, start: int, duration: int, thread: int, name: str) -> None:
        """Adds a call of a Python function."""
        name = name[:MAX_NAME_LENGTH]
        if name not in self.frames and len(self.frames) >= MAX_FRAMES:
            name = e.PAST_THE_LIMIT
        if (frame := self.frames.get(name)) is None:
            frame = self.frames[name] = frame_named(len(self.frames) + 1, name)
        self._add((start, -duration, thread, frame.id), start + duration)

    def add_allocation(
        self, time: int, thread: int, device: str, size: int, address: int | None
    ) -> None:
        """A free has a negative size. Old traces give no address."""
        self._add((time, ALLOCATION, thread, device, size, address), time)

    def _add(self, record: Record, end: int) -> None:
        if start := record[0]:
            self._include(record[2], start, end)
            self.records.add(record)
        else:
            self._at_zero.add(record)

    def _include(self, thread: int, start: int, end: int) -> None:
        extent = self.extents.get(thread) or self.extents.setdefault(thread, [start, end])
        if start < extent[0]:
            extent[0] = start
        if end > extent[1]:
            extent[1] = end

    def repair_times(self) -> list[str]:
        """Repairs impossible times, once all records are in.

        Returns a notice for each kind of repair.
        """
        notices = []
        if overruns := self._repair_kernels():
            notices.append(
                f"The trace has {formatting.counted(overruns, 'kernel')} "
                "that outlasted the next on the "
                "same stream, which cannot be. Each is taken to end when that one starts."
            )
        if untimed := self._repair_zeros():
            notices.append(
                f"The trace has {formatting.counted(untimed, 'event')} "
                "with no time but a 0. Each is "
                "counted, and adds nothing to any time."
            )
        self.first = min((start for start, _ in self.extents.values()), default=0)
        self.last = max((end for _, end in self.extents.values()), default=0)
        return notices

    def _repair_kernels(self) -> int:
        """Shortens each kernel that outlasts the next on its stream, and returns how many did.

        A smaller overlap is normal: a kernel may start just before the last one has ended.
        """
        overruns = 0
        for kernel, following in itertools.pairwise(itertools.chain(self._kernels, [None])):
            thread, start, duration, *details = kernel or ()
            is_followed = following and following[0] == thread and 0 < start < following[1]
            if following and is_followed and start + duration > sum(following[1:3]) + ROUNDING:
                duration, overruns = following[1] - start, overruns + 1
            self._streams.add(thread)
            self.add_call(start, duration, thread, *details)
        return overruns

    def _repair_zeros(self) -> int:
        """Places the records whose time is 0, and returns how many of them had no real time.

        A 0 is the start of the trace, unless all other records come much later.
        """
        first = min((start for start, _ in self.extents.values()), default=0)
        untimed = 0
        for _, negated_duration, thread, *details in self._at_zero:
            start = 0
            if first > (LATEST_START_OF_KERNELS if thread in self._streams else LATEST_START):
                start, negated_duration, untimed = first, max(negated_duration, 0), untimed + 1
            self._include(thread, start, start + max(-negated_duration, 0))
            self.records.add((start, negated_duration, thread, *details))
        return untimed
